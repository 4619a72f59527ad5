"""Has the model answer a turn's question, and decides what is kept if it does not finish."""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing

from actors import InvalidMessage, Message, Turn
from actors.demo.model import CutShort, Model, ModelFailure
from actors.demo.options import Options

log = logging.getLogger("actors.demo")


class BadAnswer(InvalidMessage):
    """The model's fault. As an `ActorsError`, its text is shown to the visitor."""


class Assistant:
    def __init__(self, model: Model, options: Options) -> None:
        self._model, self._options = model, options

    async def answer(self, turn: Turn) -> AsyncGenerator[str, None]:
        """Yield the answer's text, which the reply or the response stores.

        An answer that was stopped or cut short is kept, and marked. One that failed is not, and
        raises `ModelFailure` or `BadAnswer`.
        """
        try:
            async with aclosing(self._answer(turn)) as pieces:
                async for piece in pieces:
                    yield piece
        except Exception as error:
            turn.keep_partial = False
            if isinstance(error, ModelFailure | BadAnswer):
                log.error("The model failed in %s: %s", turn.conversation_id, error)
            raise

    async def _answer(self, turn: Turn) -> AsyncGenerator[str, None]:
        said, marks, most = "", {}, self._options.max_answer
        try:
            async with aclosing(self._model(turn.prompt(system=self._options.system))) as pieces:
                async for piece in pieces:
                    if len(said) + len(piece) > most:
                        raise BadAnswer(f"the answer is over {most:,} characters")
                    said += piece
                    yield piece
        except CutShort as cause:
            if not said.strip():
                raise
            log.warning("An answer was cut short in %s: %s", turn.conversation_id, cause)
            marks = {"interrupted": True, "cause": str(cause)}
        if not said.strip():
            raise BadAnswer("the model's answer was empty")
        turn.add(Message.assistant(said, metadata=marks))  # in place of the text that was yielded
