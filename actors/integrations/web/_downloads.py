"""The routes that hand over a file: an upload, or a chat's export.

An upload is served from the application's own origin, so a script in it would run as the user. Its
media type and its name came from the uploader, and cannot be trusted. So the type is chosen from
its bytes alone, and only among types that hold no script. If a browser opens it as a page all the
same, the sandbox policy stops any script.
"""

import re
from urllib.parse import quote

from starlette.responses import JSONResponse, Response

from actors.integrations import ai_sdk
from actors.integrations._file_types import guessed_type
from actors.integrations.web._call import Call
from actors.integrations.web._sidebar import described
from actors.integrations.web._titles import title_of

# `filetype` does not detect SVG, so an SVG is never shown inline.
_SHOWN = ("image/", "audio/", "video/")
_SANDBOX = "default-src 'none'; sandbox"
_LONGEST_NAME = 100


async def file(call: Call, name: str, id: str) -> Response:
    file = await call.chats.file(call.owner, (await call.info(name)).id, id)
    data = file.data or b""
    media_type = guessed_type(data) or ""
    is_shown = media_type.startswith(_SHOWN) and "xml" not in media_type
    if not is_shown and media_type != "application/pdf":
        media_type = "application/octet-stream"
    headers = {
        "content-disposition": _disposition("inline" if is_shown else "attachment", file.name),
        "content-security-policy": _SANDBOX,
    }
    return Response(data, headers=headers, media_type=media_type)


async def export(call: Call, name: str) -> Response:
    info = await call.info(name)
    data = await ai_sdk.export(call.chats, call.owner, str(info.name), show=call.options.show)
    disposition = _disposition("attachment", f"{title_of(info) or 'chat'}.json")
    return JSONResponse(described(call, info) | data, headers={"content-disposition": disposition})


def _disposition(kind: str, name: str | None) -> str:
    """Make an RFC 6266 header value. A long name loses its middle, and so keeps its extension."""
    if not name:
        return kind
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME - 20]}…{name[-19:]}"
    name = re.sub(r"[\x00-\x1f\x7f/\\]", "_", name)
    return f"{kind}; filename*=UTF-8''{quote(name, safe='')}"
