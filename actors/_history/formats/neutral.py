"""What the formats share as they read their messages into parts, and write parts as messages.

All translation passes through parts. So no provider's format knows another, and a new provider is
one more file rather than one for each pair.
"""

import base64
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

from actors._history import filetypes
from actors._history.filetypes import PDF
from actors._history.jsontext import checked_json, dumps
from actors._history.parts import Data, File, Part, Source, Text, ToolCall, ToolResult

P = TypeVar("P", bound=Part)


class Note(Text):
    """Text that stands apart from the speaker's own words, such as a stand-in for what was lost."""


NO_ATTACHMENT = Note("[An attachment that this model cannot read was left out.]")
NO_TOOL = Note("[A tool of another provider was used here.]")
NO_CONTENT = Note("[Content that this model cannot read was left out.]")
NO_REFERENT = Note("[An item that only another provider holds was left out.]")


def portable(parts: Iterable[Part]) -> Iterator[Part]:
    """Reduce parts to what any provider accepts: text, files, and the application's own tools.

    Sources are left out, and so is thinking, which only the provider that made it can verify.
    """
    for part in parts:
        if part._stand_in is not None:
            yield from portable(part._stand_in)
        elif isinstance(part, Text):
            yield part
        elif isinstance(part, ToolCall):
            yield NO_TOOL if part.hosted else part
        elif isinstance(part, ToolResult) and part.hosted:
            yield from (NO_TOOL, Note(part.text))
        elif isinstance(part, ToolResult):
            yield part._with(content=tuple(portable(part.content)))
        elif isinstance(part, File):
            yield _as_text(part) or (part if part.url or part.base64 else NO_ATTACHMENT)
        elif isinstance(part, Data):
            yield NO_CONTENT


def _as_text(file: File) -> Note | None:
    """A text file becomes its text, which every model can read."""
    if filetypes.is_text(file.media_type):
        with suppress(UnicodeDecodeError):
            return None if (data := file.data) is None else Note(data.decode())
    return None


def attachments(parts: Iterable[Part]) -> list[Part]:
    """List the results' files, with a note that names each result's tool.

    This is for a format that must send the files in a separate message from the results.
    """
    found: list[Part] = []
    for result in only(ToolResult, parts):
        if files := only(File, result.content):
            found += [Note(f"[The tool {result.name} returned this:]"), *files]
    return found


def only(kind: type[P], parts: Iterable[Part]) -> list[P]:
    return [part for part in parts if isinstance(part, kind)]


def joined(parts: Iterable[Part]) -> str:
    """The text among `parts`, for a place that takes one string."""
    return "\n\n".join(part.text for part in parts if isinstance(part, Text))


def string(value: object) -> str:
    """Return `value` if it is a string, or else "", so a malformed field reads as a missing one."""
    return value if isinstance(value, str) else ""


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def read_content(content: object, read: Callable[[dict[str, Any]], list[Part]]) -> list[Part]:
    """Read content that is either a string, or a list of objects to pass to `read` one by one."""
    if isinstance(content, str):
        return [Text(content)]
    return [part for each in objects(content) for part in read(each)]


def sources(citations: object) -> list[Part]:
    """Read citations in any format as `Source` parts. Chat nests each under `url_citation`."""
    found: list[Part] = []
    for citation in objects(citations):
        cited = mapping(citation.get("url_citation")) or citation
        title = cited.get("title") or cited.get("document_title") or cited.get("filename")
        found.append(Source(string(cited.get("url")) or None, string(title) or None))
    return found


def inline_file(media_type: str, data: object, name: object = None) -> File:
    """Make a `File` from standard or URL-safe base64, and correct its media type by its bytes."""
    encoded = string(data).replace("-", "+").replace("_", "/")
    if "\n" not in encoded:
        encoded += "=" * (-len(encoded) % 4)
    label = media_type.partition(";")[0]
    claimed = label.lower().replace("image/jpg", "image/jpeg")
    media_type = filetypes.true_type(claimed, _first_bytes(encoded))
    is_misspelt = label != claimed and claimed in filetypes.IMAGES
    wrong_label = claimed if is_misspelt or media_type != claimed else None
    return File(media_type, encoded or None, name=string(name) or None, _wrong_label=wrong_label)


def _first_bytes(encoded: str) -> bytes:
    head = "".join(encoded[: filetypes.HEAD * 4 // 3].split())
    try:
        return base64.b64decode(head[: len(head) - len(head) % 4])
    except ValueError:
        return b""


def linked_file(url: object, default_type: str, name: object = None) -> File:
    """Make a `File` from a data URL or a web address.

    Any other link works only with one provider, so the file then has neither bytes nor a URL.
    """
    url = string(url)
    if url.startswith("data:"):
        media_type, _, data = url.removeprefix("data:").partition(";base64,")
        return inline_file(media_type if data else default_type, data, name)
    address = url if url.startswith(("https://", "http://")) else None
    name = string(name)
    return File(_type_at(url, name, default_type), url=address, name=name or None)


def _type_at(url: str, name: str, default: str) -> str:
    """Guess a file's type from its name or URL. `default` is the usual type for its block."""
    path = ""
    with suppress(ValueError):
        path = urlsplit(url).path
    found = filetypes.type_by_name(name) or filetypes.type_by_name(path) or default
    if default.startswith(("image/", "audio/")) and found[:6] != default[:6]:
        # Trust the kind of block, since a name like "photo.php" is only the script that serves the
        # file.
        return default
    return found


def named_file(data: object, name: object) -> File:
    """A file as OpenAI's two APIs hold it: a data URL, or bare base64 beside a file name."""
    if string(data).startswith("data:"):
        return linked_file(data, PDF, name)
    return inline_file(filetypes.type_by_name(string(name)) or PDF, data, name)


def arguments_from(value: object) -> dict[str, Any]:
    """A call's arguments as an object, whatever the model wrote, and with none of it lost."""
    if isinstance(value, str):
        try:
            value = _parsed(value) if value.strip() else None
        except (ValueError, RecursionError):
            return {"invalid_json": value}
    if value is None:
        return {}
    return value if isinstance(value, dict) else {"input": value}


def mend_arguments(call: dict[str, Any]) -> None:
    """Make a call's `arguments` valid JSON.

    Many servers parse the arguments again, so ones that were cut off would fail every later
    request.
    """
    if isinstance(arguments := call.get("arguments"), str):
        try:
            _parsed(arguments)
        except (ValueError, RecursionError):
            call["arguments"] = dumps(arguments_from(arguments))


def _parsed(text: str) -> object:
    value = json.loads(text)
    checked_json(value)  # Python's parser lets NaN and lone surrogates through
    return value
