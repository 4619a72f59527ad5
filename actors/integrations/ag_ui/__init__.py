"""For AG-UI 1.0: one route that runs the same `answer` as the AI SDK's routes do."""

from actors._extras import needs_extra

with needs_extra("starlette"):
    from actors.integrations.ag_ui._running import run

__all__ = ["run"]
