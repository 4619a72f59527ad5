"""The routes that start, follow and stop a reply."""

from collections.abc import Awaitable, Callable
from functools import partial

from starlette.responses import JSONResponse, Response

from actors.integrations import ag_ui, ai_sdk
from actors.integrations.web._answering import answering
from actors.integrations.web._call import Call


async def send(call: Call) -> Response:
    key = call.request.headers.get("idempotency-key")
    return await _start(call, partial(ai_sdk.send, key=key))


async def run(call: Call) -> Response:
    return await _start(call, ag_ui.run)


async def resume(call: Call, name: str) -> Response:
    if (info := await call.find(name)) is None:
        return Response(status_code=204)
    return await ai_sdk.resume(call.chats, call.owner, str(info.name), show=call.options.show)


async def stop(call: Call, name: str) -> Response:
    info = await call.find(name)
    return JSONResponse(info is not None and await call.chats.stop(call.owner, info.id))


async def _start(call: Call, protocol: Callable[..., Awaitable[Response]]) -> Response:
    options = call.options
    return await protocol(
        call.chats,
        call.owner,
        call.request,
        partial(answering, call.chats, options.answer),
        show=options.show,
        timeout=options.timeout,
        max_size=options.max_size,
        max_text=options.max_text,
        files=options.files,
    )
