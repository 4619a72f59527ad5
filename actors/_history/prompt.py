"""Builds the list of dicts to send, from any history at all.

The unit is the turn: a user's message and all up to the next. Whatever comes before the first
question, such as a greeting, is a turn too. A budget leaves out whole turns, oldest first, so a
call is never parted from the result in its turn.

To find how many turns fit, each is rendered and counted alone, newest first, so the work follows
what is sent and not what is remembered. Those that fit are then rendered together, because a few
things do reach across turns: a running call's late result, and ids that must not repeat. That can
cost a little more than the sum, so the whole is counted again, mostly from the cache.
"""

from collections.abc import Sequence

from actors._errors import ContextOverflow
from actors._history.formats import ANTHROPIC, OPAQUE, PROVIDERS, form_of
from actors._history.formats.base import Format, Outgoing, Wire
from actors._history.message import Message
from actors._history.request import Renderer
from actors._history.tokens import Budget, TokenCounts, cost_of_text

Turns = list[list[Message]]

_CHARACTERS_PER_TOKEN = 4  # a guess, on which only speed depends


def build_prompt(
    history: Sequence[Message],
    *,
    system: str | None = None,
    inline_system: bool = True,
    context: str | None = None,
    budget: Budget | None = None,
    keep_thinking: bool = False,
    format: str | None = None,
    counts: TokenCounts | None = None,
    cut: bool = False,
    summary: Message | None = None,
) -> list[Wire]:
    """`Turn.prompt`. `cut` says that a window has evicted the start of the oldest turn."""
    if budget is not None and not isinstance(budget, Budget):
        raise ValueError("budget must be a Budget(max_tokens, count_tokens)")
    target = _target(format)
    inline_system = inline_system and not (target and target.system_apart)
    system_text = "" if system is None else Message.system(system).text
    context = "" if context is None else Message.user(context).text

    had_dialogue = _has_dialogue(history)
    history = without_cut_turn(history, cut=cut)
    if had_dialogue and not _has_dialogue(history):
        raise ContextOverflow("the history has no user message, since the window evicted it")
    pinned = [m for m in history if m._pinned] if system is None else []
    if system is not None or not inline_system:
        history = [m for m in history if not m._pinned]
    # Plain messages do not say whom they are for, so the rest of the request must.
    strict = not inline_system or any(m._format is ANTHROPIC for m in history)
    renderer = Renderer(target, strict, keep_thinking)

    turns = _turns(history)
    if summary is not None:
        turns.insert(0, [summary])
    has_question = any(message._role == "user" for message in history)
    if context.strip() and turns and not has_question:
        turns[-1].append(Message.user(context))
        context = ""

    if budget is None:
        request = renderer.render(turns)
    else:
        count, counts = budget.count_tokens, TokenCounts() if counts is None else counts
        fixed = budget.reserve + sum(counts.cost(message, count) for message in pinned)
        fixed += sum(cost_of_text(text, count) for text in (system_text, context) if text)
        request = _within(budget, fixed, turns, renderer, counts)

    wires = _with_context(request, context) if context.strip() else [m.wire for m in request]
    if system_text and inline_system:
        wires.insert(0, {"role": "system", "content": system_text})
    return wires


def without_cut_turn(history: Sequence[Message], *, cut: bool = False) -> list[Message]:
    """The history less what a window left of a cut turn, for frameworks that build the prompt.

    Without `cut`, whatever comes before the first question is an opening, and stays.
    """
    if not cut:
        return list(history)
    kept: list[Message] = []
    for place, message in enumerate(history):
        if message._role == "user" or _is_summary(message):
            return [*kept, *history[place:]]
        if message._role == "system" and not _follows_a_question(message):
            kept.append(message)
    return kept


def _target(format: object) -> Format | None:
    if format is None:
        return None
    if not isinstance(format, str) or format not in PROVIDERS:
        raise ValueError(f"format must be one of {', '.join(map(repr, sorted(PROVIDERS)))}")
    return PROVIDERS[format]


def _has_dialogue(history: Sequence[Message]) -> bool:
    return any(message._role != "system" for message in history)


def _is_summary(message: Message) -> bool:
    return message._format is not None and message._format.is_summary(message.to_dict())


def _follows_a_question(message: Message) -> bool:
    """Anthropic's system messages in mid-conversation belong to their turn, and go with it."""
    if message._pinned or message._format is OPAQUE:
        return False
    return form_of(message.to_dict()) is ANTHROPIC


def _turns(history: Sequence[Message]) -> Turns:
    turns: Turns = []
    for message in history:
        if not turns or (message._role == "user" and not message._joined):
            turns.append([])
        turns[-1].append(message)
    return turns


def _within(
    budget: Budget, fixed: int, turns: Turns, renderer: Renderer, counts: TokenCounts
) -> list[Outgoing]:
    """The request for as many of the newest turns as fit beside `fixed` other tokens."""

    def cost(request: list[Outgoing]) -> int:
        # Pinned messages are in `fixed`, since they are sent whichever turns are left out.
        return sum(counts.cost_as_sent(m, budget.count_tokens) for m in request if not m.pinned)

    # A history that looks short enough is tried whole, which saves rendering each turn twice.
    length = sum(len(message._body) for turn in turns for message in turn)
    if length <= _CHARACTERS_PER_TOKEN * budget.max_tokens:
        request = renderer.render(turns)
        if fixed + cost(request) <= budget.max_tokens:
            return request

    spent, first = fixed, len(turns)
    while first > 0:
        spent += cost(renderer.render([turns[first - 1]], age=len(turns) - first))
        if spent > budget.max_tokens and first < len(turns):
            break
        first -= 1

    while True:
        pinned = [message for turn in turns[:first] for message in turn if message._pinned]
        request = renderer.render([pinned, *turns[first:]])
        needed = fixed + cost(request)
        if needed <= budget.max_tokens:
            return request
        if first >= len(turns) - 1:
            raise ContextOverflow(
                f"the newest turn needs {needed} tokens with the system text, context and "
                f"reserve, and the budget is {budget.max_tokens}",
                needed=needed,
                budget=budget.max_tokens,
            )
        first += 1


def _with_context(request: list[Outgoing], context: str) -> list[Wire]:
    """Put retrieved text ahead of the newest question, or before one that cannot hold it."""
    wires = [message.wire for message in request]
    for place, message in enumerate(request):
        if message.turn == 0 and message.role == "user":
            if message.form is OPAQUE:
                wires.insert(place, {"role": "user", "content": context})
            else:
                message.form.add_context(message.wire, context)
            break
    return wires
