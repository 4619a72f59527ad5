"""The manual's back end, with a login that trusts a header, and more of the manual beside it.

Each other `answer` of the guide is mounted under its section's first word, and the routes that a
reader may write by hand are under /own.
"""

import json
import sys
from types import SimpleNamespace

from fastapi import Request

from actors.integrations.web import ChatAPI
from tests.support.examples import load

PAGE = "docs/guides/ai-sdk.md"
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("refund", "locate")]


async def current_user(request: Request):
    return request.headers["user"]


async def run_tool(name, arguments):
    print("ran", name, json.dumps(arguments))
    return {"done": True}


sys.modules["myapp"] = SimpleNamespace(TOOLS=TOOLS, current_user=current_user, run_tool=run_tool)
example = load(PAGE, "A back end")
app, first_answer = example.app, example.answer

load(PAGE, "Show reasoning, or hide a tool's result", into=example)
for section in ("Show sources, data and progress", "Pydantic AI"):
    load(PAGE, section, into=example)
    mount = ChatAPI(example.chats, example.answer, owner=current_user, show=example.show)
    app.mount(f"/{section.split()[0]}/api", mount)

example.answer = first_answer
load(PAGE, "Write the routes yourself", into=example)
load("docs/guides/ag-ui.md", into=example)
app.mount("/own", example.app)
