"""Keeps a broken exporter, processor or sampler from failing a turn."""

from actors import Supervisor


class Guard:
    """A block that swallows exceptions. It logs only the first, since every turn would repeat it.

    Each call to OpenTelemetry has a block of its own, so that one failure skips nothing else.
    """

    def __init__(self, chats: Supervisor) -> None:
        self._chats = chats
        self._has_logged = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        if not self._has_logged:
            self._has_logged = True
            self._chats.log_failure("telemetry_failed", error)
        return True
