"""The wire forms that a message may take. A new one is a new file and an entry below."""

from actors._errors import InvalidMessage
from actors._history.formats.anthropic import Anthropic
from actors._history.formats.base import Format, Role, Wire
from actors._history.formats.opaque import Opaque
from actors._history.formats.openai_chat import OpenAIChat
from actors._history.formats.openai_responses import OpenAIResponses

OPAQUE = Opaque()
ANTHROPIC = Anthropic()
# Anthropic comes last: it takes the lists of text parts that Chat would also accept, because
# its rules for them are the stricter.
FORMATS = {form.name: form for form in (OpenAIResponses(), OpenAIChat(), ANTHROPIC, OPAQUE)}


def recognise(wire: Wire) -> tuple[Format, Role]:
    for form in FORMATS.values():
        if role := form.role_of(wire):
            return form, role
    if "choices" in wire or wire.get("object") == "response":
        raise InvalidMessage("this is a whole response; add its .choices[0].message or *.output")
    raise InvalidMessage(
        "it has no role and is not a known item; for other JSON use Message.of(value, role=...)"
    )
