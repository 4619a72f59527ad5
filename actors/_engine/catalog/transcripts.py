"""Pages of a transcript, from either end.

A cursor names messages rather than a branch, and so stays on its own branch whatever becomes
current. Forwards it is `NEXT.LEAF`: where to go on, and where the branch ended. Backwards it is
`-NEXT`: the next message to send, whose ancestors are the rest.
"""

from collections import OrderedDict
from collections.abc import Sequence

from actors._durations import NEVER, as_datetime
from actors._engine.catalog.pages import (
    MOST_BYTES,
    Page,
    TranscriptEntry,
    checked_limit,
    numbers_in,
)
from actors._engine.catalog.reader import ATTEMPTS, Reader, Reshaped, Shape
from actors._engine.catalog.views import Views
from actors._errors import ConversationUnavailable, MessageUnavailable, StoreError
from actors._history.apart import readable
from actors._history.log.entries import (
    BODY,
    IN_TRANSCRIPT,
    METADATA,
    POSITION,
    TIME,
    Entry,
    message_id,
    messages_of,
)
from actors._history.log.outline import UNBRANCHED, Outline
from actors._history.log.spans import Spans
from actors._history.log.state import NOTHING, State
from actors._retry import Attempts
from actors.stores._steps import Look

_SHAPES_KEPT = 256


class PageRequest:
    """Raises `InvalidArgument` for a bad limit or cursor."""

    def __init__(
        self, limit: int, cursor: str | None, first_id: str | None, backwards: bool, files: bool
    ) -> None:
        self.files = files
        self.first_id = first_id if cursor is None else None
        self.limit, self.backwards = checked_limit(limit), backwards
        self.count = self.limit + 1  # the extra message shows whether there is another page
        numbers = numbers_in(cursor, "-N" if backwards else r"N(?:\.N)?")
        self.start = numbers[0] if numbers else NEVER if backwards else 0
        self._leaf = numbers[-1] if len(numbers) == (1 if backwards else 2) else None

    def begin_at(self, position: int, shape: Shape) -> None:
        self.start = self._leaf = position
        if not (self.backwards or shape.outline.is_current(position)):
            self._leaf = shape.outline.newest_leaf(position, shape.end)

    def path(self, outline: Outline, end: int) -> Spans:
        """The branch that the cursor is on or, if its end was erased, the nearest that remains."""
        if self._leaf is None or outline.is_current(self._leaf):
            return outline.current_path
        if path := outline.path_to(self._leaf):
            return path
        last_sent = self.start - 1
        if self.backwards or outline.is_current(last_sent):
            return outline.current_path
        if outline.run_at(last_sent):
            return outline.path_to(outline.newest_leaf(last_sent, end))
        return ()

    def how_many_fit(self, entries: Sequence[Entry]) -> int:
        size = 0
        for count, entry in enumerate(entries[: self.limit]):
            for text in entry[BODY], entry[METADATA] or "":
                size += len(text) if text.isascii() else len(text.encode())
            if size > MOST_BYTES:
                return max(1, count)
        return self.limit

    def page(
        self, items: Sequence[TranscriptEntry], end: int, leaf: int | None
    ) -> Page[TranscriptEntry]:
        """Make a page of `items[:end]`, with a cursor if there are more items."""
        cursor = None
        if len(items) > end:
            last = items[end - 1].position
            forwards = f"{last + 1}" if leaf is None else f"{last + 1}.{leaf}"
            cursor = f"-{items[end].position}" if self.backwards else forwards
        return Page(tuple(items[:end]), cursor)


class Transcripts:
    def __init__(self, views: Views) -> None:
        self._worker, self._retention = views.worker, views.retention
        # The last known shapes of branched conversations, by id. Knowing the shape saves a page one
        # round trip, and a shape holds no message text.
        self._shapes: OrderedDict[str, Shape] = OrderedDict()

    async def page(self, owner: str, id: str, request: PageRequest) -> Page[TranscriptEntry] | None:
        """Read a page. Returns None if the conversation has no transcript and the caller should
        make the page from its window, which may be cached."""
        reader = Reader(self._worker, owner, id, self._shapes.get(id), request.files)
        if request.first_id is not None:
            first = await reader.find(request.first_id)
            if first[IN_TRANSCRIPT]:
                request.begin_at(first[POSITION], reader.shape)
            elif self._retention.has_transcript(reader.details):
                raise MessageUnavailable
        async for _ in Attempts(ATTEMPTS):
            path = request.path(reader.shape.outline, reader.shape.end)
            try:
                entries = await reader.read(
                    path, request.start, request.count, request.backwards, most_bytes=MOST_BYTES
                )
            except Reshaped:
                continue
            if not self._retention.has_transcript(reader.details):
                return None if request.files else await self._without_files(owner, id, request)
            self._remember(id, reader.shape)
            positions = [entry[POSITION] for entry in entries]
            leaf = min(path[-1][1], reader.shape.end - 1) if path else None
            items = _items(id, entries, positions, reader.shape.outline)
            return request.page(items, request.how_many_fit(entries), leaf)
        raise StoreError("the conversation's branches keep changing")

    async def _without_files(
        self, owner: str, id: str, request: PageRequest
    ) -> Page[TranscriptEntry]:
        look = Look(id, owner.encode(), self._worker.now(), NOTHING)
        found = await self._worker.store.exchange(look, files=False)
        if found is None or found.state is None:
            raise ConversationUnavailable
        return remembered_page(found.state, request)

    def _remember(self, id: str, shape: Shape) -> None:
        self._shapes.pop(id, None)
        if shape.outline is not UNBRANCHED:
            self._shapes[id] = shape
        if len(self._shapes) > _SHAPES_KEPT:
            self._shapes.popitem(last=False)


def remembered_page(state: State, request: PageRequest) -> Page[TranscriptEntry]:
    """Make a page from the window, for a conversation that has no transcript."""
    entries = state.window.entries
    rising = _rising([entry[POSITION] for entry in entries])
    if request.first_id is not None:
        if (index := state.window.find(state.id, request.first_id)) is None:
            raise MessageUnavailable
        request.start = rising[index]
    if request.backwards:
        indexes = [i for i in reversed(range(len(entries))) if rising[i] <= request.start]
    else:
        indexes = [i for i in range(len(entries)) if rising[i] >= request.start]
    del indexes[request.count :]
    chosen, positions = [entries[i] for i in indexes], [rising[i] for i in indexes]
    items = _items(state.id, chosen, positions, UNBRANCHED)
    return request.page(items, request.how_many_fit(chosen), None)


def _rising(positions: list[int]) -> list[int]:
    """Renumber the positions so that they rise, which cursors rely on.

    `replace` can put a new message ahead of old ones. That message gets the number before theirs.
    """
    for index in reversed(range(len(positions) - 1)):
        positions[index] = min(positions[index], positions[index + 1] - 1)
    shortfall = max(0, -positions[0]) if positions else 0
    return [position + shortfall for position in positions]


def _items(
    id: str, entries: Sequence[Entry], positions: Sequence[int], outline: Outline
) -> list[TranscriptEntry]:
    items = []
    for entry, position, message in zip(entries, positions, messages_of(entries, id), strict=True):
        alternatives: tuple[str, ...] = (message.id or "",)
        if siblings := outline.forks.get(entry[POSITION]):
            alternatives = tuple([message_id(id, p, outline.aliases.get(p)) for p in siblings])
        items.append(
            TranscriptEntry(
                readable(message), position, as_datetime(entry[TIME] or 0), alternatives
            )
        )
    return items
