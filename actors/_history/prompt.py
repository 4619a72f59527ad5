"""Builds the list of dicts to send, from any history at all.

The unit is the turn: a user's message and all up to the next. Whatever comes before the first
question, such as a greeting, is a turn too. A budget leaves out whole turns, oldest first, so a
call is never parted from the result in its turn.

To find how many turns fit, each is rendered and counted alone, newest first, so the work follows
what is sent and not what is remembered. Those that fit are then rendered together, because a few
things do reach across turns: a running call's late result, and ids that must not repeat. That can
cost a little more than the sum, so the whole is counted again, mostly from the cache.

Over budget, things give way in this order: old tool results if the budget allows it, then the older
turns, and last the summary, which says the most for its length.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from actors._errors import ContextOverflow
from actors._history.formats import ANTHROPIC, CHAT, OPAQUE, PROVIDERS, form_of
from actors._history.formats.base import Sendable, Wire
from actors._history.formats.blocks import limit_cache_marks
from actors._history.message import Message
from actors._history.request import Renderer, Turns
from actors._history.shortening import Shortener, Shortening, shortened
from actors._history.steps import StepRenderer
from actors._history.tokens import Budget, TokenCounts

_CHARACTERS_PER_TOKEN = 4  # an estimate, which affects only speed


class PromptCache:
    """The work that one turn's prompts share. It is reset if the renderer or tokenizer changes."""

    steps: StepRenderer
    shortener: Shortener
    _way: object = None

    def prepare(self, renderer: Renderer, budget: Budget | None, turns: Turns) -> None:
        way = renderer, budget and budget.count_tokens
        if way != self._way:
            self._way, self.steps, self.shortener = way, StepRenderer(renderer), Shortener()
        self.steps.update(turns[-1] if turns else ())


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
    cache: PromptCache | None = None,
) -> list[Wire]:
    """Build the prompt that `Turn.prompt` returns.

    `cut` means that the window has evicted the start of the oldest turn, so the rest of that turn
    is left out. Without `cut`, whatever comes before the first question, such as a greeting, is
    kept.
    """
    if budget is not None and not isinstance(budget, Budget):
        raise ValueError("budget must be a Budget(max_tokens, count_tokens)")
    if format not in (None, *PROVIDERS):
        raise ValueError(f"format must be one of {', '.join(map(repr, sorted(PROVIDERS)))}")
    target = PROVIDERS[format] if format else None
    inline_system = inline_system and not (target and target.system_apart)
    system_text = "" if system is None else Message.system(system).text
    context = "" if context is None else Message.user(context).text

    if cut:
        had_dialogue = any(message._role != "system" for message in history)
        history = without_cut_turn(history)
        if had_dialogue and all(message._role == "system" for message in history):
            raise ContextOverflow("the history has no user message, since the window evicted it")
    pinned = [m for m in history if m._pinned] if system is None else []
    if system is not None or not inline_system:
        history = [m for m in history if not m._pinned]
    # A plain text message has no format, so the rest of the request decides whose rules it obeys.
    strict = not inline_system or any(m._format is ANTHROPIC for m in history)
    whole = Renderer(target, ANTHROPIC if strict and not target else CHAT, keep_thinking)

    turns = _turns(history)
    has_question = any(message._role == "user" for message in history)
    if context.strip() and turns and not has_question:
        turns[-1].append(Message.user(context))
        context = ""

    if cache is not None:
        cache.prepare(whole, budget, turns)
    renderer = cache.steps if cache else whole
    if budget is None:
        request = renderer.render(_with_summary(turns, summary))
    else:
        count, counts = budget.count_tokens, TokenCounts() if counts is None else counts
        fixed = budget.reserve + sum(counts.cost(message, count) for message in pinned)
        # The system text and the context are not stored, so their counts stay out of the cache.
        unstored = [Message.user(text) for text in (system_text, context) if text]
        fixed += sum(TokenCounts().cost(message, count) for message in unstored)
        shortener = cache.shortener if cache else Shortener()
        request = _Fitting(budget, fixed, summary, renderer, shortener, counts).request(turns)

    wires = [message.wire for message in request]
    if any(message.may_have_cache_mark for message in request):
        limit_cache_marks([w for w, m in zip(wires, request, strict=True) if m.form is not OPAQUE])
    if context.strip():
        _add_context(wires, request, context)
    if system_text and inline_system:
        wires.insert(0, {"role": "system", "content": system_text})
    return wires


def without_cut_turn(history: Sequence[Message]) -> list[Message]:
    """Remove what is left of the oldest turn, whose question the window has evicted."""
    kept: list[Message] = []
    for place, message in enumerate(history):
        if message._role == "user" or _is_summary(message):
            return [*kept, *history[place:]]
        if message._role == "system" and not _follows_a_question(message):
            kept.append(message)
    return kept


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


def _with_summary(turns: Turns, summary: Message | None) -> Turns:
    """Insert the summary after the leading system messages, which many models accept only first."""
    if summary is None:
        return turns
    for number, turn in enumerate(turns):
        for index, message in enumerate(turn):
            if message._role != "system":
                opening = [*turns[:number], turn[:index]]
                return [*opening, [summary], turn[index:], *turns[number + 1 :]]
    return [*turns, [summary]]


@dataclass(frozen=True, repr=False)
class _Fitting:
    """Finds the fullest request that fits the budget beside `fixed` other tokens."""

    budget: Budget
    fixed: int
    summary: Message | None
    renderer: Renderer | StepRenderer
    shortener: Shortener
    counts: TokenCounts

    def request(self, turns: Turns) -> Sequence[Sendable]:
        keep = self.budget.keep_tool_results
        # Rendering a very long history whole would be wasted work, so skip that unless shortening
        # its tool results may make it fit.
        lengths = (len(message._body) for turn in turns for message in turn)
        if keep is not None or sum(lengths) <= _CHARACTERS_PER_TOKEN * self.budget.max_tokens:
            request = self._render(turns, 0, self.summary)
            excess = self.fixed + self._cost(request) - self.budget.max_tokens
            if excess <= 0:
                return request
            if keep is not None:
                return self._with_notes(turns, keep, excess)
        return self._newest_turns(turns)

    def _with_notes(self, turns: Turns, keep: int, excess: int) -> Sequence[Sendable]:
        """Replace as few of the oldest tool results with notes as it takes to fit every turn.

        `excess` is how many tokens the whole request is over the budget. If replacing all but the
        newest `keep` results is not enough, the oldest turns are left out too.
        """

        def after(count: int) -> Sequence[Sendable]:
            return self._render(shortened(turns, steps[:count]), 0, self.summary)

        remaining = self.shortener.shortenings(turns, keep, self._cost_as_stored)
        steps: list[Shortening] = []
        while excess > 0 and (step := next(remaining, None)):
            steps.append(step)
            excess -= step.saving
        # The savings are estimates, since translation and repair change what a result costs. So add
        # notes until the request really fits, and then take back any that are not needed.
        while not self._fits(request := after(len(steps))):
            if (step := next(remaining, None)) is None:
                return self._newest_turns(shortened(turns, steps))
            steps.append(step)
        while len(steps) > 1 and self._fits(fewer := after(len(steps) - 1)):
            request = fewer
            steps.pop()
        return request

    def _newest_turns(self, turns: Turns) -> Sequence[Sendable]:
        spent, first = self.fixed, len(turns)
        if self.summary is not None:
            spent += self._cost_as_stored(self.summary)
        while first > 0:
            spent += self._cost(self.renderer.render([turns[first - 1]], age=len(turns) - first))
            if spent > self.budget.max_tokens and first < len(turns):
                break
            first -= 1

        summary = self.summary
        while True:
            request = self._render(turns, first, summary)
            needed = self.fixed + self._cost(request)
            if needed <= self.budget.max_tokens:
                return request
            if first < len(turns) - 1:
                first += 1
            elif summary is not None:
                summary = None
            else:
                raise ContextOverflow(
                    f"the newest turn needs {needed} tokens with the system text, context and "
                    f"reserve, and the budget is {self.budget.max_tokens}",
                    needed=needed,
                    budget=self.budget.max_tokens,
                )

    def _render(self, turns: Turns, first: int, summary: Message | None) -> Sequence[Sendable]:
        pinned = [message for turn in turns[:first] for message in turn if message._pinned]
        return self.renderer.render(_with_summary([pinned, *turns[first:]], summary))

    def _fits(self, request: Sequence[Sendable]) -> bool:
        return self.fixed + self._cost(request) <= self.budget.max_tokens

    def _cost(self, request: Sequence[Sendable]) -> int:
        # Pinned messages are in `fixed`, since they are sent whichever turns are left out.
        count, measure = self.budget.count_tokens, self.counts.cost_as_sent
        return sum([m.tokens or measure(m, count) for m in request if not m.pinned])

    def _cost_as_stored(self, message: Message) -> int:
        return self.counts.cost(message, self.budget.count_tokens)


def _add_context(wires: list[Wire], request: Sequence[Sendable], context: str) -> None:
    """Put retrieved text at the start of the newest question.

    An opaque question cannot be edited, so the text goes before it as a message of its own.
    """
    for place, message in enumerate(request):
        if message.turn == 0 and message.role == "user":
            if message.form is OPAQUE:
                wires.insert(place, {"role": "user", "content": context})
            else:
                message.form.add_context(wires[place], context)
            break
