"""Makes the message that answers a tool call, in whichever form the call is stored."""

import json
from collections.abc import Mapping
from typing import Any

from actors._history.formats import OPAQUE
from actors._history.formats.base import Output
from actors._history.jsontext import checked_output, checked_text
from actors._history.message import Message
from actors._history.parts import RESULT, ToolCall


def result_message(
    calling: Message,
    index: int,
    output: object,
    *,
    failed: bool = False,
    skip: int = 0,
    marks: Mapping[str, Any] = {},
) -> Message:
    """The result of the call `calling.parts[index]`, as one message of the role "tool".

    `output` is text or JSON. `skip` comes from `Pairing.skip_for`. It is kept with `failed` and
    `marks` in `metadata["result"]`. Raises `InvalidMessage` if `output` is not JSON, or if the
    call is to a built-in tool that needs something else, such as a screenshot.
    """
    call = calling.parts[index]
    if not isinstance(call, ToolCall) or call.hosted:
        raise ValueError("only a call to one of the application's own tools takes a result")
    if isinstance(output, str):
        text = checked_text(str.__str__(output))
        given = Output(text, text, failed)
    else:
        text = checked_output(output)
        given = Output(json.loads(text), text, failed)

    noted = dict(marks)
    if failed:
        noted["failed"] = True
    if skip > 0:
        noted["skip"] = skip
    wire = calling.to_dict()
    return Message.of(
        calling._reader(wire).answer(wire, call, given),
        role="tool" if calling._format is OPAQUE else None,
        metadata={RESULT: noted} if noted else None,
    )
