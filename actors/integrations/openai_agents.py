"""For the OpenAI Agents SDK: a `Session` that lives inside one turn."""

from typing import Any, cast

from actors import Turn, _seam

with _seam.needs_extra("openai-agents"):
    from agents import SessionSettings, TResponseInputItem

__all__ = ["TurnSession"]


class TurnSession:
    """Pass it as `session=`, and all that the run saves commits with the turn, or none of it.

    No method suspends. Each raises what the turn raises once it is revoked or has ended.
    """

    session_settings: SessionSettings | None = None

    def __init__(self, turn: Turn) -> None:
        self.session_id = turn.conversation_id
        self._turn = turn

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The items as they were saved, or the last `limit` of them."""
        # Not `prompt()`: the SDK resumes a call that awaits approval, so it must stay unanswered.
        items: list[Any] = [m.to_dict() for m in _seam.history(self._turn)]
        return items if limit is None else items[max(0, len(items) - limit) :]

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Raises `InvalidMessage`, and adds none, if any item is bad."""
        self._turn.add(*items)

    async def pop_item(self) -> TResponseInputItem | None:
        """Remove the last item, from the transcript too, and return it."""
        message = _seam.pop(self._turn)
        return None if message is None else cast(TResponseInputItem, message.to_dict())

    async def clear_session(self) -> None:
        """Forget the items. The transcript and the keys stay; `turn.clear()` erases those too."""
        self._turn.replace([])  # the SDK also compacts by clearing and adding
