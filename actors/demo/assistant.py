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


async def ask_model(model: Model, options: Options, turn: Turn) -> AsyncGenerator[str, None]:
    """Yield the answer's text, which the reply or the response stores.

    An answer that was stopped or cut short is kept, and marked. One that failed is not, and raises
    `ModelFailure` or `BadAnswer`.
    """
    said = ""
    try:
        async with aclosing(model(turn.prompt(system=options.system))) as pieces:
            async for piece in pieces:
                said += piece
                if len(said) > options.max_answer:
                    raise BadAnswer(f"the answer is over {options.max_answer:,} characters")
                yield piece
        if not said.strip():
            raise BadAnswer("the model's answer was empty")
        turn.add(Message.assistant(said))  # now, so that text that cannot be stored fails here
    except Exception as error:
        if isinstance(error, CutShort) and said.strip():
            log.warning("An answer was cut short in %s: %s", turn.conversation_id, error)
            marks = {"interrupted": True, "cause": str(error)}
            turn.add(Message.assistant(said, metadata=marks))  # in place of the yielded text
            return
        turn.keep_partial = False
        if isinstance(error, ModelFailure | BadAnswer):
            log.error("The model failed in %s: %s", turn.conversation_id, error)
        raise
