"""The supervisor's log. It holds ids, counts, durations and errors' names, but no text or owner."""

import logging
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog

_standard = logging.getLogger("actors")
# Unconfigured structlog prints to stdout, so the default goes through `logging`.
_quiet = structlog.wrap_logger(
    _standard,
    processors=[structlog.processors.KeyValueRenderer(key_order=["event"])],
    wrapper_class=structlog.stdlib.BoundLogger,
)


def _is_wanted(level: int) -> bool:
    # With no handler, `logging` would print errors as a last resort.
    return _standard.isEnabledFor(level) and _standard.hasHandlers()


class EventLog:
    def __init__(self, logger: Any) -> None:
        self._logger = _quiet if logger is None else logger
        self.wants: Callable[[int], bool] = _is_wanted if logger is None else lambda level: True

    def debug(self, event: str, **fields: object) -> None:
        self._emit(logging.DEBUG, "debug", event, fields)

    def info(self, event: str, **fields: object) -> None:
        self._emit(logging.INFO, "info", event, fields)

    def error(self, event: str, error: BaseException, **fields: object) -> None:
        # Only the type: an exception's text and its frames may hold a prompt.
        self._emit(logging.ERROR, "error", event, fields | {"error": type(error).__name__})

    def loud(self, event: str, **fields: object) -> None:
        """Log an error even if no logging is set up, because it may be reported nowhere else."""
        with suppress(Exception):
            self._logger.error(event, **fields)

    def failure(self, event: str, error: BaseException, **fields: object) -> None:
        where = [f"{at.filename}:{at.lineno}" for at in traceback.extract_tb(error.__traceback__)]
        self.loud(event, **fields, error=type(error).__name__, where=where)

    def _emit(self, level: int, method: str, event: str, fields: dict[str, object]) -> None:
        if self.wants(level):
            with suppress(Exception):  # a broken log must not fail a turn that has committed
                getattr(self._logger, method)(event, **fields)
