"""Builds the list of dicts to send, from any history at all.

The unit is the turn. No provider's rule reaches from one turn into another, so each turn is
repaired on its own, and a budget can leave out the oldest without harming the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from actors._errors import ContextOverflow
from actors._history.formats import ANTHROPIC, FORMATS, OPAQUE
from actors._history.formats.base import Format, Wire, kind, parts
from actors._history.message import Message
from actors._history.tokens import Budget, TokenCounts, cost_of_text, cost_of_wire


@dataclass
class _Rendered:
    wires: list[Wire]
    source: Sequence[Message]
    invented: list[Wire]
    thinking: bool

    def cost(self, budget: Budget, counts: TokenCounts) -> int:
        count, sent = budget.count_tokens, [m for m in self.source if not m._pinned]
        stored = sum(counts.cost(m, count, thinking=self.thinking) for m in sent)
        return stored + sum(cost_of_wire(wire, count) for wire in self.invented)


def build_prompt(
    history: Sequence[Message],
    *,
    system: str | None = None,
    inline_system: bool = True,
    context: str | None = None,
    budget: Budget | None = None,
    keep_thinking: bool = False,
    counts: TokenCounts | None = None,
) -> list[Wire]:
    if budget is not None and not isinstance(budget, Budget):
        raise ValueError("budget must be a Budget(max_tokens, count_tokens)")
    system_text = "" if system is None else Message.system(system).text
    head = [{"role": "system", "content": system_text}] if system_text and inline_system else []
    if budget is None and context is None and inline_system:
        # Plain chat that opens with a question has nothing to repair.
        plain = [
            {"role": m._role, "content": m._body}
            for m in history
            if m._format is None and not m._pinned
        ]
        if plain and len(plain) == len(history) and plain[0]["role"] == "user":
            return head + plain

    context = "" if context is None else Message.user(context).text
    pinned = [m for m in history if m._pinned] if system is None else []
    if system is not None or not inline_system:
        history = [m for m in history if not m._pinned]
    # Plain messages do not say whom they are for, so the rest of the request must.
    strict = not inline_system or any(m._format and m._format.refuses_blank_text for m in history)

    spent, counts = 0, TokenCounts() if counts is None else counts
    if budget is not None:
        count = budget.count_tokens
        spent = budget.reserve + sum(counts.cost(message, count) for message in pinned)
        spent += sum(cost_of_text(text, count) for text in (system_text, context) if text)

    turns: list[list[Wire]] = []
    begin = len(history)
    for start, end in reversed(_spans(history)):
        newest = not turns
        turn = _render(history[start:end], strict, thinking=keep_thinking or newest)
        if budget is not None:
            spent += turn.cost(budget, counts)
            if spent > budget.max_tokens and not newest:
                break
            _check_fit(spent, budget)
        if newest and context.strip():
            _attach(context, turn.wires, history[start])
        turns.append(turn.wires)
        begin = start
    if budget is not None and not turns:
        _check_fit(spent, budget)

    head += [message.to_dict() for message in history[:begin] if message._pinned]
    return head + [wire for turn in reversed(turns) for wire in turn]


def without_cut_turn(history: Sequence[Message]) -> list[Message]:
    """The history less what a window left of a cut turn, for frameworks that build the prompt."""
    if not turn_starts(history) and all(message._role != "tool" for message in history):
        return list(history)  # such as a greeting, with the first question still to come
    begin = next(iter(_starts(history)), len(history))
    return [message for i, message in enumerate(history) if i >= begin or message._pinned]


def turn_starts(history: Sequence[Message]) -> list[int]:
    return [i for i, message in enumerate(history) if message._role == "user"]


def _spans(history: Sequence[Message]) -> list[tuple[int, int]]:
    starts = _starts(history)
    if not starts and any(message._role != "system" for message in history):
        raise ContextOverflow(
            "the history has no user message: none was added, or the window evicted it"
        )
    return list(pairwise([*starts, len(history)]))


def _starts(history: Sequence[Message]) -> list[int]:
    """Where each turn starts. In `A compaction A U A U` that is 1, 3 and 5: the first A is lost."""
    starts = turn_starts(history)
    lead = history[: starts[0]] if starts else history
    # Such as a provider's summary of the turns before it, or a declaration of tools.
    openers = [
        i
        for i, message in enumerate(lead)
        if message._format and not message._pinned and _can_open(message, message._format, lead[i:])
    ]
    return openers[:1] + starts


def _can_open(message: Message, form: Format, rest: Sequence[Message]) -> bool:
    if message._role != "system":
        return form.can_open(message.to_dict())
    no_dialogue_follows = all(other._role == "system" for other in rest)
    return no_dialogue_follows and (form is OPAQUE or form.can_open(message.to_dict()))


def _render(turn: Sequence[Message], strict: bool, *, thinking: bool) -> _Rendered:
    wires = []
    for message in turn:
        wire, form = message.to_dict(), message._format
        if not thinking and form and any(kind(part) in form.thinking for part in parts(wire)):
            wire["content"] = [part for part in parts(wire) if kind(part) not in form.thinking]
        wires.append(wire)
    present = {message._format for message in turn} | {ANTHROPIC if strict else None}
    invented: list[Wire] = []
    for form in FORMATS.values():
        if form in present:
            wires = form.repair(wires, invented)
    return _Rendered(wires, turn, invented, thinking)


def _check_fit(spent: int, budget: Budget) -> None:
    if spent > budget.max_tokens:
        raise ContextOverflow(
            f"the newest turn needs {spent} tokens with the system text, context and reserve, "
            f"and the budget is {budget.max_tokens}"
        )


def _attach(context: str, wires: list[Wire], first: Message) -> None:
    """Put retrieved text ahead of the question, or beside a message that cannot hold it."""
    if first._role != "user":
        wires.append({"role": "user", "content": context})
    elif first._format is OPAQUE:
        wires.insert(0, {"role": "user", "content": context})
    elif first._format and isinstance(wires[0]["content"], list):
        wires[0]["content"].insert(0, {"type": first._format.text_part, "text": context})
    else:
        wires[0]["content"] = f"{context}\n\n{wires[0]['content']}"
