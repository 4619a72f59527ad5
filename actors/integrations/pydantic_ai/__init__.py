"""For Pydantic AI: run an agent in a turn, or load and save its messages yourself."""

from actors._extras import needs_extra

with needs_extra("pydantic-ai"):
    from actors.integrations.pydantic_ai._history import load_messages, save_messages
    from actors.integrations.pydantic_ai._run import run_agent

__all__ = ["load_messages", "run_agent", "save_messages"]
