"""The model's tools: one that runs at once, and one that waits for the visitor's approval."""

from datetime import UTC, datetime

from actors import ToolCall, Turn

LONGEST_TITLE = 60

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "get_time",
            "description": "Gives the current date and time in UTC.",
            "parameters": {"type": "object", "properties": {}},
        },
    },
    {
        "type": "function",
        "function": {
            "name": "rename_chat",
            "description": "Gives this chat a new title. Use it only if the user asks for that.",
            "parameters": {
                "type": "object",
                "properties": {"title": {"type": "string", "maxLength": LONGEST_TITLE}},
                "required": ["title"],
            },
        },
    },
]
NEED_APPROVAL = {"rename_chat"}


def run_tool(turn: Turn, call: ToolCall) -> None:
    """Run a call. If the model made up a tool or an argument, its result says so."""
    match call.name, call.arguments:
        case "get_time", _:
            turn.add_result(call, f"{datetime.now(UTC):%A %d %B %Y, %H:%M} UTC")
        case "rename_chat", {"title": str(title)} if 0 < len(title.strip()) <= LONGEST_TITLE:
            turn.metadata["title"] = title.strip()
            turn.add_result(call, "The chat has its new title.")
        case _:
            turn.add_result(call, "No tool has that name and those arguments.", error=True)
