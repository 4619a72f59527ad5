"""The wire forms that a message may take.

To add one:

1. Subclass `Format` in a file of its own. That class says which methods to override.
2. Put it in `PROVIDERS`, ahead of Chat, which claims nearly anything that has a role.
3. `turn.prompt(format=...)` then accepts its name, so add that to `PromptFormat`. A prompt's system
   text is sent as OpenAI would have it, so a provider that wants it otherwise sets `system_apart`.
4. Add its samples and its rules to `tests/history/providers.py`.
5. Raise the storage format. An older worker would take its stored messages for damage.
"""

from actors._errors import InvalidMessage
from actors._history.formats.anthropic import Anthropic
from actors._history.formats.base import Format, Role, Wire
from actors._history.formats.gemini import Gemini
from actors._history.formats.opaque import Opaque
from actors._history.formats.openai_chat import OpenAIChat
from actors._history.formats.openai_responses import OpenAIResponses


class _Apart(Format):
    """The log's format for a message whose files are stored apart. See `_history/apart.py`."""

    name = "apart"


APART = _Apart()
OPAQUE = Opaque()
ANTHROPIC = Anthropic()
CHAT = OpenAIChat()
GEMINI = Gemini()
RESPONSES = OpenAIResponses()
# A message belongs to the first format that claims it. Anthropic comes last, and gets the lists of
# text parts that Chat would also accept, because its rules for those are stricter.
PROVIDERS = {form.name: form for form in (GEMINI, RESPONSES, CHAT, ANTHROPIC)}
FORMATS = PROVIDERS | {OPAQUE.name: OPAQUE, APART.name: APART}


def form_of(wire: Wire) -> Format:
    for form in PROVIDERS.values():
        if form.claims(wire):
            return form
    return OPAQUE


def recognise(wire: Wire) -> tuple[Format, Role]:
    form = form_of(wire)
    if form is not OPAQUE:
        return form, form.role_of(wire)
    if "choices" in wire or "candidates" in wire or wire.get("object") == "response":
        raise InvalidMessage(
            "this is a whole response; add its .choices[0].message, *.output "
            "or .candidates[0].content"
        )
    raise InvalidMessage(
        "it has no role and is not a known item; for other JSON use Message.of(value, role=...)"
    )
