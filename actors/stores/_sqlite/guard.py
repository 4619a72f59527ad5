"""Keeps a database's write-ahead log alive, whatever else this process does to the file.

SQLite marks a database as in use with POSIX locks, and a process loses all of those on a file when
it closes any descriptor of it. `shutil.copy`, or a second copy of SQLite such as apsw's, is enough.
The next connection to close then believes that it is the last, and deletes the log. Every later
commit would be acknowledged, and written to a file that no longer has a name.

Linux has locks that belong to a descriptor instead. The guard takes those on the same bytes.
"""

import os
import struct
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field

# For the database and its -shm file, the first byte and the count that SQLite locks while open.
_IN_USE = {"": (0x40000002, 510), "-shm": (128, 1)}


@dataclass
class _Guard:
    users: int = 0
    descriptors: dict[tuple[str, int], int] = field(default_factory=dict)  # by suffix and inode


_guards: dict[str, _Guard] = {}
_changing = threading.Lock()


def create_privately(path: str) -> None:
    """Create the database if it is absent. SQLite gives its -wal and -shm files the same mode."""
    # The lock keeps our other connections from the new file until this descriptor is closed.
    with _changing, suppress(OSError):  # it exists, or SQLite will say what is wrong
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))


def protect(path: str) -> None:
    """Take the guard's locks. Call this with a connection open, and `unprotect` before closing."""
    with _changing:
        guard = _guards.setdefault(path, _Guard())
        guard.users += 1
        for suffix in _IN_USE if sys.platform == "linux" else ():
            file = suffix, os.stat(path + suffix).st_ino
            if file not in guard.descriptors:
                guard.descriptors[file] = os.open(path + suffix, os.O_RDONLY)
        _set_locks(guard, locked=True)


def unprotect(path: str) -> None:
    with _changing:
        guard = _guards[path]
        guard.users -= 1
        if not guard.users:
            with suppress(OSError):  # where `protect` failed, so does this
                _set_locks(guard, locked=False)


def close_unused() -> None:
    """Close the descriptors of databases that have no log any more.

    Closing one sooner would drop this process's POSIX locks, as described above.
    """
    with _changing:
        for path, guard in list(_guards.items()):
            if not guard.users and not os.path.exists(f"{path}-wal"):
                for descriptor in _guards.pop(path).descriptors.values():
                    os.close(descriptor)


def _forget_the_parents() -> None:
    """A forked child shares these descriptors, so either process could undo the other's locks."""
    global _changing
    _changing = threading.Lock()  # the thread that may have held it is not in the child
    for guard in _guards.values():
        while guard.descriptors:
            os.close(guard.descriptors.popitem()[1])


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_the_parents)


def _set_locks(guard: _Guard, locked: bool) -> None:
    if sys.platform == "linux":
        import fcntl

        kind = fcntl.F_RDLCK if locked else fcntl.F_UNLCK
        for (suffix, _), descriptor in guard.descriptors.items():
            lock = struct.pack("hhqqi4x", kind, os.SEEK_SET, *_IN_USE[suffix], 0)
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, lock)
