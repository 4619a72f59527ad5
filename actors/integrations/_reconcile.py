"""Works out what a framework's list of messages means for the turn's history.

An adapter is handed either a run's whole list or only its new messages, once or after every step.
In a whole list the framework may have dropped messages, edited them, or put a summary in their
place. Counting cannot tell these apart, and nor can equality alone, since people say "yes" twice.

So the adapter first works out which stored message each given one *is*, by the framework's own
identity. The rest follows here, from the fact that a conversation only grows at its end:

    stored     q1  a1  q2  a2
    given      summary q2  a2  q3  a3

q2 and a2 are *known*, and stay as they are stored, with their ids and metadata. q3 and a3 come
after the last known message, so they are new dialogue, and enter the transcript. An unknown message
before a known one can only have been *made up* by the framework, and enters the window but not the
transcript. q1 and a1 were dropped, and leave the window but not the transcript.

Dropping is the dangerous step, since a list of only the new messages lacks the old ones too. It
needs evidence that the list is whole: see `_is_whole`.

The running summary, `turn.summary`, is not a message of the history. Each adapter puts it in front
as it loads, and takes it out again before the list gets here.
"""

import json
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from typing import Any
from weakref import WeakKeyDictionary

from actors import InvalidMessage, Message, ToolCall, Turn

_NO_QUESTION = (
    "save_messages was given a run without its question, so the transcript may lack part of that "
    "run. If the framework shortens its history, pass the whole list, after every step."
)
_NOTHING_NEW = (
    "save_messages was given no new message, so this turn would store nothing. If the run had a "
    "slice of the history, or shortens it, pass the whole list that it returned."
)


@dataclass(eq=False, repr=False)
class Item:
    """One message, stored or given, as an adapter describes it."""

    message: Message
    gist: str  # what the model reads of it, without ids, times or usage
    # The position of the stored message that this is, or None if it is unknown.
    position: int | None = None
    # The framework gave it no identity, so it may be matched by its content.
    is_anonymous: bool = True
    # No run created it, so it may be a copy of a stored message with a new identity.
    is_handmade: bool = False
    is_made_up: bool = False  # the framework generated it, as it does a summary
    is_suspended: bool = False  # its provider is still at work on it
    source: Any = None  # the framework's object, for the adapter to recognise later

    @property
    def awaits_answer(self) -> bool:
        has_calls = any(isinstance(p, ToolCall) and not p.hosted for p in self.message.parts)
        return self.message.role != "assistant" or has_calls or self.is_suspended

    @property
    def is_question(self) -> bool:
        return self.message.role == "user" and not self.is_made_up


@dataclass(repr=False)
class Ledger:
    """What has passed between one turn and one framework, by the messages' positions."""

    # The messages that the framework has been given. None means all of them.
    seen: set[int] | None = None
    # The messages that the last load did not pass on.
    left_out: set[int] = field(default_factory=set)
    # The messages that the framework added in this turn.
    saved: set[int] = field(default_factory=set)
    # Each message's gist as it was loaded, so that a repair is not taken for an edit.
    gists: dict[int, str] = field(default_factory=dict)
    sources: dict[int, list[Any]] = field(default_factory=dict)  # the framework's objects
    # Timestamps that were given to messages that had none.
    times: dict[int, datetime] = field(default_factory=dict)
    summary: str | None = None  # the running summary, as it was last loaded

    def note_load(self, turn: Turn, positions: Iterable[int]) -> None:
        self.seen = set(positions)
        self.left_out = set(turn.by_position()) - self.seen

    def note_source(self, position: int, source: object) -> None:
        # Keep only the first and the latest, or a loop that loads at every step would pile up
        # copies.
        self.sources[position] = [*self.sources.get(position, [])[:1], source]

    def is_from_earlier(self, item: Item) -> bool:
        """Whether `item` is a stored message that the framework did not add in this turn."""
        return item.position is not None and item.position not in self.saved

    def has_seen(self, item: Item) -> bool:
        return self.seen is None or item.position in self.seen


_ledgers: WeakKeyDictionary[Turn, dict[str, Ledger]] = WeakKeyDictionary()


def ledger_of(turn: Turn, framework: str) -> Ledger:
    return _ledgers.setdefault(turn, {}).setdefault(framework, Ledger())


def canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def save(
    turn: Turn,
    ledger: Ledger,
    stored: list[Item],
    given: list[Item],
    replace: bool,
    must_add: bool = False,
) -> None:
    """Bring the turn up to date with `given`. With `replace`, the list is taken to be whole.

    With `must_add`, a list that would store nothing raises `InvalidMessage` instead of only
    warning. That suits a framework whose run includes its question from the first step.
    """
    for item in stored:
        item.gist = ledger.gists.get(_position(item), item.gist)
    known = {item.position: item for item in stored}
    if not replace:
        _unmatch_repeated(ledger, _dialogue(stored), _dialogue(given))
        _infer_what_was_seen(ledger, stored, given)
    seen = [item for item in _dialogue(stored) if ledger.has_seen(item)]

    _make_handmade_anonymous(given)
    _match_rebuilt(ledger, seen, given)
    whole = replace or _is_whole(ledger, known, seen, given) or _opens_with_copy(seen, given)
    if whole:
        match_by_equality(seen, _dialogue(given))
        _match_added_meanwhile(ledger, stored, given)
        given = _with_system_matched(stored, given)
        _mark_made_up(seen, given, replace)
        window = given if replace else _rewritten(ledger, stored, given)
    else:
        _unmatch_reused_ids(ledger, known, given)
        given_again = {item.position: item for item in given}
        window = [given_again.get(item.position, item) for item in stored] + _unknown(given)

    if _has_lost_its_start(ledger, seen, given, whole):
        has_added = turn.saved or any(item.message.id is None for item in stored + _unknown(given))
        if must_add and not has_added:
            raise InvalidMessage(_NOTHING_NEW)
        warnings.warn(_NO_QUESTION, RuntimeWarning, stacklevel=3)
    _apply(turn, ledger, known, window, replace)


def _unmatch_repeated(ledger: Ledger, stored: list[Item], given: list[Item]) -> None:
    """Treat a canned question or answer as new, though its object is the same in every turn."""
    older = [item for item in given if ledger.is_from_earlier(item)]
    questions = [item for item in given if item.is_question]
    if not (older and questions):
        return
    last = questions[-1]
    newest_earlier = next((i.position for i in stored[::-1] if ledger.is_from_earlier(i)), None)
    if last.position is None and given[-1] is older[-1]:  # an old answer to a new question
        for item in filter(ledger.is_from_earlier, given[given.index(last) :]):
            item.position = None
    elif older == [last] and last is given[0] and last.position != newest_earlier:
        last.position = None  # an old question alone, from a turn that is over


def _infer_what_was_seen(ledger: Ledger, stored: list[Item], given: list[Item]) -> None:
    """Work out which stored messages a list has seen, if it was not loaded in this turn.

    Such a list, like a paused run's, may be out of date. It lacks the turns that came since, but
    has not dropped them.
    """
    positions = {item.position for item in _dialogue(given)}
    if ledger.seen is not None or positions & ledger.saved:
        return
    reached = [index for index, item in enumerate(stored) if item.position in positions]
    if reached and (unseen := _dialogue(stored[reached[-1] + 1 :])):
        ledger.seen = {_position(item) for item in stored if item not in unseen}


def _make_handmade_anonymous(given: list[Item]) -> None:
    """Let handmade messages be matched by content, except from the newest question on."""
    questions = [index for index, item in enumerate(given) if item.is_question]
    for item in given[: questions[-1] if questions else 0]:
        item.is_anonymous |= item.is_handmade


def _is_whole(
    ledger: Ledger, known: dict[int | None, Item], seen: list[Item], given: list[Item]
) -> bool:
    """Whether the list is the framework's whole history, so that what it lacks was dropped."""
    dialogue, positions = _dialogue(given), {item.position for item in given} - {None}
    if dialogue and dialogue[0].is_made_up:
        return True  # it opens with a summary
    kept = [i for i in given if i.position is not None and i.gist == known[i.position].gist]
    if kept and all(item.position in positions for item in seen):
        return True  # nothing is missing
    kept = _dialogue(kept)
    if kept and dialogue[0].position is None:
        return True  # an unknown message, such as a summary, replaces what is missing
    if not any(map(ledger.is_from_earlier, kept)):
        return False  # only this turn's messages, of which some were saved at an earlier step
    # A list that opens in mid-turn is more likely a slice that began too early than a trimmed
    # history.
    return dialogue[0].is_question or bool(_unknown(dialogue[: dialogue.index(kept[-1])]))


def _opens_with_copy(seen: list[Item], given: list[Item]) -> bool:
    """Whether `given` is the whole history and more, in copies that lost their identity."""
    dialogue = _dialogue(given)
    return 1 < len(seen) < len(dialogue) and _common_run(seen, dialogue) == len(seen)


def match_by_equality(stored: list[Item], given: list[Item]) -> None:
    """Recognise anonymous copies, but only as a run that ends or begins the stored history.

    One equal message proves nothing, as the second "yes" or the second "Done." would be lost.
    """
    backwards, taken = stored[::-1], {item.position for item in given}
    best: list[tuple[Item, Item]] = []
    for end in range(len(given)):
        if not (stored and _may_be(stored[-1], given[end])):
            continue
        length = _common_run(backwards, given[end::-1])
        # An answer alone is an old one only if a question follows it.
        has_question = any(item.is_question for item in given[end + 1 - length : end + 2])
        if length > len(best) and (has_question or length == len(given)):
            best = list(zip(backwards[:length], given[end::-1], strict=False))
    length = _common_run(stored, given)
    if length > 1 or length == len(given):
        best += zip(stored[:length], given, strict=False)
    for old, item in best:
        if item.position is None and old.position not in taken:
            item.position = old.position
            taken.add(old.position)


def _common_run(stored: list[Item], given: list[Item]) -> int:
    """For how many messages, from their starts, the two lists may be the same."""
    return len(list(takewhile(bool, map(_may_be, stored, given))))


def _may_be(old: Item, item: Item) -> bool:
    if item.position is not None:
        return item.position == old.position
    return item.gist == old.gist and (item.is_anonymous or old.is_anonymous)


def _match_added_meanwhile(ledger: Ledger, stored: list[Item], given: list[Item]) -> None:
    """The application may add its question to the turn, and also pass it to the framework."""
    positions = {item.position for item in given}
    for old in _added_meanwhile(ledger, stored):
        following = after_last_known(given)
        if old.position not in positions and following and _may_be(old, following[0]):
            following[0].position = old.position


def _match_rebuilt(ledger: Ledger, seen: list[Item], given: list[Item]) -> None:
    """Match a message that a guardrail rebuilt after it was saved, so it counts as an edit."""
    following = after_last_known(given)
    positions = {item.position for item in given}
    if len(seen) < 2 or not following or following[0].is_made_up:
        return
    previous, newest = seen[-2:]
    was_swapped = previous.position in positions and newest.position not in positions
    was_swapped &= following[0].position is None
    is_alike = newest.message.role == following[0].message.role
    if was_swapped and is_alike and newest.position in ledger.saved and newest.message.id is None:
        following[0].position = newest.position


def _with_system_matched(stored: list[Item], given: list[Item]) -> list[Item]:
    """Match system messages by their text and drop repeats, since each run restates them."""
    pinned = {item.gist: item.position for item in stored if item.message.pinned}
    stated = {item.gist for item in given if item.message.pinned and item.position is not None}
    result = []
    for item in given:
        if item.message.pinned and item.position is None:
            if item.gist in stated:
                continue
            stated.add(item.gist)
            item.position = pinned.get(item.gist)
        result.append(item)
    return result


def _mark_made_up(seen: list[Item], given: list[Item], replace: bool) -> None:
    following = after_last_known(given)
    for item in _unknown(given[: len(given) - len(following)]):
        item.is_made_up = True
    # If every message was replaced, an unmarked summary can be recognised only because it is alone,
    # or comes right before a question.
    dialogue = _dialogue(given)
    all_replaced = replace and seen and dialogue and _unknown(dialogue) == dialogue
    if all_replaced and (len(dialogue) == 1 or dialogue[1].is_question):
        dialogue[0].is_made_up = True


def _rewritten(ledger: Ledger, stored: list[Item], given: list[Item]) -> list[Item]:
    """The new window: the whole list, plus stored messages that were not dropped on purpose."""
    positions = {item.position for item in given}
    missing = [item for item in stored if item.position not in positions]
    # A summariser drops the system text with the rest, but pinned messages must stay.
    has_system = any(item.message.pinned for item in given)
    system = [item for item in missing if item.message.pinned and not has_system]
    window = [*system, *given]
    for item in _added_meanwhile(ledger, missing):
        if item not in system:
            # Insert it at its stored place, or else just before the new messages.
            later = {other.position for other in stored[stored.index(item) + 1 :]}
            end = len(window) - len(after_last_known(window))
            window.insert(next((i for i, o in enumerate(window) if o.position in later), end), item)
    return window


def _unmatch_reused_ids(ledger: Ledger, known: dict[int | None, Item], given: list[Item]) -> None:
    """Treat a message as new if it has an earlier turn's id but different content."""
    for item in given:
        if ledger.is_from_earlier(item) and item.gist != known[item.position].gist:
            item.position = None


def _has_lost_its_start(ledger: Ledger, seen: list[Item], given: list[Item], whole: bool) -> bool:
    """Whether a summary or a slice seems to have removed the question before it was saved."""
    new_items = [item for item in _dialogue(_unknown(given)) if not item.is_made_up]
    if ledger.saved or any(item.is_question for item in new_items):
        return False
    if seen and any(item.position == seen[-1].position for item in given):
        return False  # it joins on to the history
    awaits_answer = bool(seen) and seen[-1].awaits_answer
    if whole:
        return bool(new_items) and not awaits_answer and _dialogue(given)[0].is_made_up
    return bool(ledger.seen and seen) and not (given and awaits_answer)


def _apply(
    turn: Turn, ledger: Ledger, known: dict[int | None, Item], window: list[Item], replace: bool
) -> None:
    """Edit the turn so that its window is `window`. Uses only `add` if that is enough."""
    edited = _apply_edits(turn, ledger, known, window)
    new_items = [item for item in _unknown(window) if not item.is_made_up]
    turn.add(*(item.message for item in new_items))
    current = turn.by_position()
    positions = list(current)[len(current) - len(new_items) :]
    # The added messages may have replaced streamed text, whose positions are then gone.
    staying = {None, *current} - set(positions)
    window = [item for item in window if item.position in staying]
    for item, position in zip(new_items, positions, strict=True):
        item.position = position
        ledger.saved.add(position)

    wanted = [item.position for item in window if item.position not in ledger.left_out]
    present = {p: message for p, message in current.items() if p not in ledger.left_out}
    is_rewrite = bool(_dialogue(edited)) or not _keeps_dialogue(present, wanted, in_order=replace)
    if is_rewrite or edited or set(wanted) != set(present):
        messages = [
            edited.get(item) or (item.message if item.position is None else current[item.position])
            for item in window
        ]
        # Keep the summary if only system text changed, or text with the date in it would erase
        # every summary.
        turn.replace(messages, summary="drop" if is_rewrite else "keep")
        for item, position in zip(window, turn.by_position(), strict=True):
            item.position = position

    for item in window:
        if ledger.seen is not None and known.get(item.position) is not item:
            ledger.seen.add(_position(item))
        if item.source is not None:
            ledger.note_source(_position(item), item.source)


def _apply_edits(
    turn: Turn, ledger: Ledger, known: dict[int | None, Item], window: list[Item]
) -> dict[Item, Message]:
    """Amend what is not committed yet, and return the edited copies of what is."""
    edited: dict[Item, Message] = {}
    for item in window:
        old = known.get(item.position)
        if old is None or old is item:
            continue
        is_own = old.position in ledger.saved and old.message.id is None
        # A message that this turn saved may also have gained usage or a state, which its gist
        # omits.
        if item.gist != old.gist or is_own:
            message = Message.of(
                item.message, metadata=old.message.metadata | item.message.metadata
            )
            if old.message.id is not None:
                edited[item] = message  # the transcript keeps the committed version
            elif message != old.message:
                turn.amend(_position(old), message)
                ledger.gists.pop(_position(old), None)
    return edited


def _keeps_dialogue(present: dict[int, Message], wanted: list[int | None], in_order: bool) -> bool:
    """Whether no stored message but the system text is dropped or, with `in_order`, moved.

    Loading moves results up to their calls and system text to the front. That is no rewrite.
    """
    dialogue = [position for position, message in present.items() if not message.pinned]
    staying = [p for p in wanted if p in present and not present[p].pinned]
    return staying == dialogue if in_order else set(staying) == set(dialogue)


def after_last_known(given: list[Item]) -> list[Item]:
    for index in reversed(range(len(given))):
        if given[index].position is not None and not given[index].message.pinned:
            return given[index + 1 :]
    return given


def _added_meanwhile(ledger: Ledger, stored: list[Item]) -> list[Item]:
    """What has entered the history since the framework got its copy."""
    return [i for i in stored if not ledger.has_seen(i) and i.position not in ledger.left_out]


def _dialogue(items: Iterable[Item]) -> list[Item]:
    return [item for item in items if not item.message.pinned]


def _unknown(items: Iterable[Item]) -> list[Item]:
    return [item for item in items if item.position is None]


def _position(item: Item) -> int:
    assert item.position is not None
    return item.position
