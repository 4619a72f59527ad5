"""The one route of AG-UI."""

from datetime import timedelta

from starlette.requests import Request
from starlette.responses import Response

from actors import DEFAULT, InvalidMessage, Supervisor
from actors.integrations._pages.asking import Options, ask
from actors.integrations._pages.chat import Chat
from actors.integrations._pages.deciding import decide
from actors.integrations._pages.loading import running_reply
from actors.integrations._pages.recording import Answer
from actors.integrations._pages.request import Asked
from actors.integrations._pages.visibility import USUAL, Visibility
from actors.integrations.ag_ui._request import read_request
from actors.integrations.ag_ui._response import RunStream, loaded


async def run(
    chats: Supervisor,
    owner: str,
    request: Request,
    answer: Answer,
    *,
    show: Visibility = USUAL,
    timeout: timedelta | float | None = DEFAULT,
    max_size: int = 10 * 2**20,
    max_text: int | None = None,
    files: bool = True,
) -> Response:
    """Serve one AG-UI run, whose `threadId` is the conversation's name.

    If the request has `resume` entries or front-end tools' results, the answer continues with
    those. Otherwise, if its last message is a question, that is answered. With neither, the
    response gives the thread, and follows any running reply.

    `answer`, the options and the errors are those of `ai_sdk.send`.
    """
    options = Options(answer, show, timeout, max_size, max_text, files)
    posted = await read_request(request)
    if isinstance(posted.brings, Asked):
        return RunStream(*await ask(chats, owner, posted.brings, options), show, posted)

    chat = await Chat.named(chats, owner, posted.thread_id)
    if posted.brings is None:
        if chat and (reply := await running_reply(chat)):
            return RunStream(chat, reply, show, posted)
        return await loaded(chat, show, posted)

    if chat and posted.brings.answer_id is None and posted.last_question_id is not None:
        question = (await chat.newest()).question
        if question is None or question.id != posted.last_question_id:
            raise InvalidMessage("a run can bring decisions or a new question, but not both")
    return RunStream(*await decide(chats, owner, posted.brings, options), show, posted)
