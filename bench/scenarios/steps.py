"""What a prompt costs late in a long tool loop, over the `json.dumps` that must follow it."""

import json
import time
from statistics import median
from typing import Any

from actors import Budget, Message
from bench.contenders import Contender
from bench.engine import OWNER, open_engine
from bench.work import Figures, full_window, question

CASES = "plain", "translated to Anthropic", "keep_tool_results"
_RESULT = "one row of a tool's output\n" * 40  # about a kilobyte
_TOKENS_A_STEP = 150  # about half of what a step needs, so half the results become notes
_LAST_STEPS = 25


def _count(text: str) -> int:
    return len(text) // 4


def _call(number: int) -> dict[str, Any]:
    function = {"name": "look_up", "arguments": json.dumps({"order": number})}
    call = {"id": f"call_{number}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


async def stepping(contender: Contender, case: str, steps: int) -> Figures:
    options: dict[str, Any] = {"format": "anthropic"} if case == CASES[1] else {}
    if case == CASES[2]:
        options["budget"] = Budget(4000 + _TOKENS_A_STEP * steps, _count, keep_tool_results=5)
    spent, ratios = [], []
    async with contender.place() as place, open_engine(place) as chats:
        id = await chats.create(full_window())
        async with chats.supervisor.turn(OWNER, id) as turn:
            turn.add(Message.user(question()))
            for number in range(steps):
                turn.add(_call(number))
                turn.add_result(turn.open_calls[0], f"{number}: {_RESULT}")
                await turn.save()
                began = time.thread_time()
                prompt = turn.prompt(**options)
                built = time.thread_time()
                json.dumps(prompt)
                spent.append(built - began)
                ratios.append((built - began) / (time.thread_time() - built))
    return {
        "prompt / dumps": median(ratios[-_LAST_STEPS:]),
        "ms at the end": 1000 * median(spent[-_LAST_STEPS:]),
        "longest ms": 1000 * max(spent),
        "faults": abs(len(prompt) - (len(full_window()) + 1 + 2 * steps)),
    }
