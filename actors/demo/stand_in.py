"""A fake model, for when the demo has no real one. It streams the same chunks as a real model.

A keyword in the question chooses its answer. Without one, it reports what it was sent.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import anyio

from actors import SummaryDue
from actors.demo.model import Chunks, Json, ModelFailure

SUMMARY_HEADING = "Earlier, you asked:\n"  # by which the stand-in knows its own summary
SECONDS_A_WORD = 0.03  # slow enough to watch, and to stop

MARKDOWN = """\
### A whole back end

Mount `ChatAPI`, and write **one function**:

```python
async def answer(turn):
    await turn.relay(model(turn.prompt()))

app.mount("/api", ChatAPI(chats, answer, owner=user))
```

| If you | Then |
|---|---|
| Reload now | This answer goes on |
| Edit your question | Both versions are kept |

HTML, such as <b>this</b>, stays text."""
THOUGHT = (
    "The bat costs 1.00 more than the ball, and together they cost 1.10. It is tempting to say "
    "0.10, but then the total would be 1.20. Twice the ball is 0.10, so the ball is 0.05."
)
RIDDLE = "The ball costs **5 cents**, and the bat $1.05. It is the one riddle that I know."
COUNTING = "Try to reload the page, open it in a second tab, or stop me.\n\n" + ", ".join(
    str(number) for number in range(1, 151)
)


async def stand_in(prompt: list[Any], tools: list[Any]) -> Chunks:
    """Stream an answer to `prompt`. The usage counts a word as a token."""
    deltas = list(_deltas(prompt))
    for delta in deltas:
        await anyio.sleep(SECONDS_A_WORD)
        yield {"choices": [{"index": 0, "delta": delta}]}
    read = sum(len(_text_of(message).split()) for message in prompt)
    reason = "tool_calls" if "tool_calls" in deltas[-1] else "stop"
    yield {
        "choices": [{"index": 0, "delta": {}, "finish_reason": reason}],
        "usage": {"prompt_tokens": read, "completion_tokens": len(deltas)},
    }


def stand_in_summary(due: SummaryDue) -> str:
    """The start of each of the last ten questions that have left the window."""
    lines = (due.summary or "").splitlines()[1:]
    lines += [_quoted(message.text) for message in due.messages if message.role == "user"]
    return SUMMARY_HEADING + "\n".join(lines[-10:])


def _deltas(prompt: list[Json]) -> Iterator[Json]:
    last = prompt[-1]
    text = _text_of(last)
    words = set(re.findall(r"\w+", text.lower()))
    if last["role"] == "tool":
        yield from _words(f"The tool's result was: *{text}*")
    elif isinstance(last["content"], list):
        kinds = ", ".join(f"`{part['type']}`" for part in last["content"])
        yield from _words(f"I cannot read files, but a model would get these parts: {kinds}.")
    elif words & {"markdown", "code"}:
        yield from _words(MARKDOWN)
    elif "think" in words:
        yield from _words(THOUGHT, "reasoning_content")
        yield from _words(RIDDLE)
    elif "rename" in words:
        title = text.partition(" to ")[2].strip(' .“”"')[:60]
        yield _call("rename_chat", title=title or "A better title")
    elif "time" in words:
        yield _call("get_time")
    elif "count" in words:
        yield from _words(COUNTING)
    elif "fail" in words:
        raise ModelFailure("the stand-in was asked to fail")
    else:
        yield from _words(_report(prompt))


def _report(prompt: list[Json]) -> str:
    texts = [_text_of(message) for message in prompt if message["role"] == "user"]
    questions = [text for text in texts if SUMMARY_HEADING not in text]
    extras = "the system text" if questions == texts else "the system text and a summary"
    return (
        "I am a stand-in, not a model; start the demo with `--model` for real answers. "
        f"I received {len(prompt)} messages, counting {extras}. The questions were: "
        + "; ".join(map(_quoted, questions[-10:]))
    )


def _words(text: str, field: str = "content") -> Iterator[Json]:
    return ({field: word} for word in re.findall(r"\s*\S+", text))


def _call(name: str, **arguments: str) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "type": "function", "function": function}]}


def _text_of(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return " ".join(part.get("text", "") for part in content)


def _quoted(question: str) -> str:
    return f"“{' '.join(question[:200].split())[:40]}”"
