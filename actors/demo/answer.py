"""The function that `ChatAPI` runs for each reply: after a question, and after a decision."""

import logging

from actors import ModelStreamError, Turn
from actors.demo.model import CutShort, Model, ModelFailure, checked
from actors.demo.options import Options
from actors.demo.tools import NEED_APPROVAL, TOOLS, run_tool

log = logging.getLogger("actors.demo")

MOST_STEPS = 5


async def answer(model: Model, options: Options, turn: Turn) -> None:
    try:
        await run_tool_loop(model, options, turn)
    except ModelFailure as failure:
        log.error("The model failed in %s: %s", turn.conversation_id, failure)
        turn.keep_partial = isinstance(failure, CutShort)
        raise


async def run_tool_loop(model: Model, options: Options, turn: Turn) -> None:
    for _ in range(MOST_STEPS):
        await settle_calls(turn)
        if not turn.needs_answer:
            return
        chunks = model(turn.prompt(system=options.system, format="openai-chat"), TOOLS)
        try:
            await turn.relay(checked(chunks, options.max_answer))
        except ModelStreamError as error:  # its text never quotes the endpoint
            raise ModelFailure(str(error)) from None
    if turn.open_calls:
        raise CutShort(f"the model was still calling tools after {MOST_STEPS} steps")


async def settle_calls(turn: Turn) -> None:
    for call in turn.open_calls:
        if call.name in NEED_APPROVAL and not call.approved:
            turn.defer(call, "approval")  # the reply ends, and a click starts the next
        else:
            run_tool(turn, call)
            await turn.save()  # so that the result outlasts a failure of the next step
