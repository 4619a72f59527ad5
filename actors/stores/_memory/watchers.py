"""The memory store's watchers. Polls cannot be late or lost here, so none is refused."""

from collections import defaultdict
from itertools import count, islice

from actors.stores._steps import worker_of
from actors.stores._watching import ANNOUNCEMENTS_A_POLL, Announcement, WatchPoll


class Watchers:
    def __init__(self) -> None:
        self._of_owner: dict[bytes, set[str]] = {}
        self._unseen = defaultdict[str, dict[str, Announcement]](dict)  # by watcher and by id
        self._serials = count()

    def announce(self, owner: bytes, conversation_id: str | None) -> None:
        for watcher in self._of_owner.get(owner, ()):
            id = str(next(self._serials))
            self._unseen[watcher][id] = Announcement(id, owner, conversation_id)

    def poll(self, poll: WatchPoll) -> list[Announcement]:
        if poll.lasts == 0:
            self._remove(poll.watcher)
            return []
        for owner in poll.add:
            self._of_owner.setdefault(owner, set()).add(poll.watcher)
        for owner in poll.drop:
            self._drop(owner, poll.watcher)
        unseen = self._unseen[poll.watcher]
        for id in poll.seen:
            unseen.pop(id, None)
        return list(islice(unseen.values(), ANNOUNCEMENTS_A_POLL))

    def remove_those_of(self, worker: str) -> None:
        for watcher in [each for each in self._unseen if worker_of(each) == worker]:
            self._remove(watcher)

    def _remove(self, watcher: str) -> None:
        self._unseen.pop(watcher, None)
        for owner in list(self._of_owner):
            self._drop(owner, watcher)

    def _drop(self, owner: bytes, watcher: str) -> None:
        watchers = self._of_owner.get(owner, set())
        watchers.discard(watcher)
        if not watchers:
            self._of_owner.pop(owner, None)
