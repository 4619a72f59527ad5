"""Every error the library raises on purpose. None of them quotes message text."""

import math
from typing import Any, ClassVar, Literal

AbortReason = Literal["stopped", "timeout", "shutdown", "lease_lost"]


class ActorsError(Exception):
    """The base of this library's errors. `http_status` suggests how a server should answer."""

    http_status: ClassVar[int] = 500
    _usual_text: ClassVar[str] = ""

    def __str__(self) -> str:
        return super().__str__() or self._usual_text

    @staticmethod
    def describe(error: Exception) -> dict[str, Any]:
        """What a client may be told about any failure: `error`, `detail` and perhaps `reason`."""
        if not isinstance(error, ActorsError):
            return {"error": "ReplyFailed", "detail": "The reply failed"}
        # The text of a server's error may name files.
        may_tell = error.http_status < 500 or isinstance(error, EncryptionKeyMissing)
        detail = str(error) if may_tell else "Try again later"
        reason = {"reason": error.reason} if isinstance(error, TurnAborted) else {}
        ours = (cls.__name__ for cls in type(error).__mro__ if cls.__module__ == __name__)
        return {"error": next(ours), "detail": detail, **reason}


class _PastLimit(ActorsError):
    """`setting` names the limit that was reached, and `limit` is its value. Both are None when
    the cause was something else."""

    def __init__(self, *text: object, setting: str | None = None, limit: int | None = None) -> None:
        super().__init__(*text or ([f"{setting} ({limit}) is reached"] if setting else []))
        self.setting, self.limit = setting, limit


class ConversationUnavailable(ActorsError):
    """The id is unknown, malformed, deleted, expired or someone else's.

    All five look alike, so that a stranger cannot learn which ids exist.
    """

    http_status = 404
    _usual_text = "Conversation unavailable"


class InvalidOwner(ActorsError, ValueError):
    """The owner is not a non-blank string of at most 200 characters."""

    http_status = 400


class InvalidArgument(ActorsError, ValueError):
    """A cursor, limit, key, name or `where` is not valid. These often come from a client."""

    http_status = 400


class MessageUnavailable(ActorsError):
    """The id names no message of this conversation."""

    http_status = 404
    _usual_text = "Message unavailable"


class FileUnavailable(ActorsError):
    """The id names no file in any message of this conversation."""

    http_status = 404
    _usual_text = "File unavailable"


class CallUnavailable(ActorsError):
    """The tool call is not waiting for this decision. It may have been decided already, wait for
    something else, or be on another branch."""

    http_status = 409

    def __str__(self) -> str:
        return super().__str__() or "The call is not waiting for this decision"


class NameTaken(ActorsError):
    """The owner already has a conversation of that name."""

    http_status = 409
    _usual_text = "A conversation with this name exists"


class InvalidMessage(ActorsError, ValueError):
    """A message or its metadata cannot be stored. The text gives the cause."""

    http_status = 422


class CapacityReached(_PastLimit):
    """A cap on conversations is full. `setting` names it, and `limit` is its value."""

    http_status = 429


class ConversationBusy(_PastLimit):
    """A turn is running and the caller chose not to wait, or a queue is full. For a full mailbox,
    `setting` is "mailbox_size" and `limit` is its value."""

    http_status = 409


class TurnAborted(ActorsError):
    """The turn was revoked. `reason` is "stopped", "timeout", "shutdown" or "lease_lost"."""

    http_status = 409

    def __init__(self, reason: AbortReason) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"Turn aborted: {self.reason}"


class AlreadyCommitted(ActorsError):
    """A turn with this key has committed, so the retry has nothing left to do."""

    http_status = 409
    _usual_text = "A turn with this key has already committed"


class ContextOverflow(ActorsError):
    """The newest turn does not fit the budget, or the window has cut off its question.

    `needed` and `budget` are in tokens. Both are None when the question was cut off.
    """

    http_status = 413

    def __init__(self, *args: object, needed: int | None = None, budget: int | None = None) -> None:
        super().__init__(*args)
        self.needed = needed
        self.budget = budget


class ModelStreamError(ActorsError):
    """A model's stream carried an error, ended before its last event, or was not a stream.

    The text gives the provider's code for the error, and never the provider's own words.
    """

    http_status = 502


class StoreError(ActorsError):
    """The store failed. A turn that raises this stored nothing, unless it is `CommitUnknown`."""

    http_status = 503


class CommitUnknown(StoreError):
    """The store's reply was lost, and the write may have happened. Retry with the same key."""


class EncryptionKeyMissing(StoreError):
    """The store holds data under a key that is not among its `encryption_keys`."""

    http_status = 500  # trying again will not help
    _usual_text = "the store is encrypted, and no encryption key was given"


class Overloaded(ActorsError):
    """The store is too far behind, so the request was not begun.

    `backlog` is how far behind the store is, in seconds. `retry_after` is the same rounded up to
    whole seconds, for an HTTP header.
    """

    http_status = 503

    def __init__(self, backlog: float) -> None:
        super().__init__(backlog)
        self.backlog = backlog
        self.retry_after = max(1, math.ceil(backlog))

    def __str__(self) -> str:
        return f"The store is {self.backlog:.2f} seconds behind"


class SupervisorClosed(ActorsError):
    """The supervisor has not been entered, or is shutting down."""

    http_status = 503
