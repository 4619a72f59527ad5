"""The routes that start and stop a reply."""

from datetime import timedelta

from starlette.requests import Request
from starlette.responses import Response

from actors import DEFAULT, Supervisor
from actors.integrations._pages.asking import Options, ask
from actors.integrations._pages.chat import Chat
from actors.integrations._pages.deciding import decide
from actors.integrations._pages.recording import Answer
from actors.integrations._pages.request import Decided
from actors.integrations._pages.visibility import USUAL, Visibility
from actors.integrations.ai_sdk._request import read_request
from actors.integrations.ai_sdk._response import UIMessageStream


async def send(
    chats: Supervisor,
    owner: str,
    request: Request,
    answer: Answer,
    *,
    show: Visibility = USUAL,
    key: str | None = None,
    timeout: timedelta | float | None = DEFAULT,
    max_size: int = 10 * 2**20,
    max_text: int | None = None,
    files: bool = True,
) -> Response:
    """Serve `POST {api}`: save the question or decisions, and stream `answer(turn)` as a reply.

    `answer` is a coroutine function that relays a model, or an async generator function that yields
    text and the AI SDK's chunks. A question stops a reply that is still running, and a decision
    waits for it.

    `max_size` limits, in bytes, a question with its files, and a tool's output. `max_text` limits
    the characters of a question's text. With `files=False`, a question that has files is refused.
    `key` and `timeout` are those of `Supervisor.start`.

    Raises as `start` does, `InvalidArgument` or `InvalidMessage` for a bad request,
    `MessageUnavailable` if the question to edit or to answer again is not stored, and
    `FileUnavailable` for the address of a file that the chat does not have.
    """
    options = Options(answer, show, timeout, max_size, max_text, files, key or None)  # "" is no key
    posted = await read_request(request, options.key)
    if isinstance(posted, Decided):
        chat, reply = await decide(chats, owner, posted, options)
    else:
        chat, reply = await ask(chats, owner, posted, options)
    return UIMessageStream(chat, reply, show, is_replay=False)


async def stop(chats: Supervisor, owner: str, name: str) -> bool:
    """Stop the chat's running reply, in whichever worker, and return whether there was one."""
    chat = await Chat.named(chats, owner, name)
    return chat is not None and await chats.stop(owner, chat.id)
