"""What a framework can be told of a message that is stored in some other form.

`turn.prompt(format=...)` translates a whole request, and its output no longer says which stored
message is which. The adapters must know that when a run hands its list back, so they translate one
message at a time, from the parts that are given here.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from actors import Data, File, Message, Part, Text, ToolCall, ToolResult
from actors.integrations._pairing import Pairing

# These are the same notes that `turn.prompt` uses.
NO_ATTACHMENT = Text("[An attachment that this model cannot read was left out.]")
_NO_CONTENT = Text("[Content that this model cannot read was left out.]")
_NO_TOOL = Text("[A tool of another provider was used here.]")


def portable_parts(history: dict[int, Message]) -> dict[int, list[Part]]:
    """Each message's text, files, and the application's own calls and results, by position.

    Each call has an id, and each result has its call's id and name, though some forms leave those
    out. A later result takes the place of an interim one. A result with no call in its own turn is
    dropped. So is thinking, which only its provider can read.
    """
    found: dict[int, list[Part]] = {}
    pairing: Pairing[ToolCall] = Pairing()  # each stored call, with its copy that has an id
    interim: dict[str | None, tuple[list[Part], int]] = {}  # where each such result is, by its call
    for position, message in history.items():
        if message.role == "user":
            pairing.unanswered.clear()
            interim.clear()
        pairing.enter(message)
        parts = found[position] = []
        for index, part in enumerate(message.parts):
            if isinstance(part, ToolCall) and not part.hosted:
                call = replace(part, id=part.id or f"call_{position}_{index}")
                pairing.add(part, call)
                parts.append(call)
            elif isinstance(part, ToolResult) and not part.hosted:
                if paired := pairing.answer(part):
                    answered = paired.value
                    content = tuple(piece for each in part.content for piece in _readable(each))
                    result = replace(part, call_id=answered.id, name=answered.name, content=content)
                    holder, place = interim.pop(answered.id, (parts, len(parts)))
                    holder[place : place + 1] = [result]
                    if part.running:
                        pairing.unanswered.append(paired)
                        interim[answered.id] = holder, place
            else:
                parts += _readable(part, takes_files=message.role in ("user", "tool"))
    return found


def _readable(part: Part, takes_files: bool = True) -> Iterator[Part]:
    match part:
        case Text() if part.text:
            yield part
        case File() if (text := _text_in(part)) is not None:
            yield Text(text)
        case File():
            yield part if takes_files and (part.url or part.data) else NO_ATTACHMENT
        case ToolCall():
            yield _NO_TOOL
        case Data({"part_kind": "system-prompt", "content": str(text)}):  # Pydantic AI's
            yield Text(text)
        case Data():
            yield _NO_CONTENT


def _text_in(file: File) -> str | None:
    """Every model can read a text file as text, and few as a file."""
    if file.media_type.startswith("text/") or file.media_type == "application/json":
        with suppress(UnicodeDecodeError):
            return data.decode() if (data := file.data) else None
    return None
