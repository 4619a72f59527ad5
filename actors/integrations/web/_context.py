"""The route that tells what the model remembers of a chat.

A summary is made from all that the model was sent, hidden results included, and no filter can
take those out of it again. So this route is off until the application turns it on.
"""

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from actors.integrations._pages.chat import Json
from actors.integrations.web._call import Call


async def context(call: Call, name: str) -> Response:
    if not call.options.show_context:
        raise HTTPException(404)
    chat = await call.chat(name)
    # Outside a turn only an export has the summary, and it has the window of the same moment.
    data = await call.chats.export(call.owner, chat.id)
    branch = _current_branch(data)
    dialogue = [id for id, item in branch.items() if not _is_system(item)]
    remembered = set(data["remembered"])
    first = next((id for id in dialogue if id in remembered), None)

    summary = data["summary"]
    if summary and summary["last_id"] is not None and summary["last_id"] not in branch:
        summary = None  # it is another branch's
    last = summary["last_id"] if summary and summary["last_id"] in dialogue else None
    return JSONResponse(
        {
            "first_remembered": first and (await chat.find(first)).id,
            "summary": summary and summary["text"],
            "last_summarized": last and (await chat.find(last)).id,
        }
    )


def _current_branch(export: Json) -> dict[str, Json]:
    """Its messages by their ids, oldest first."""
    items, id, newest_first = (
        {item["id"]: item for item in export["messages"]},
        export["current"],
        [],
    )
    while id is not None:
        newest_first.append(id)
        id = items[id]["parent_id"]
    return {id: items[id] for id in reversed(newest_first)}


def _is_system(item: Json) -> bool:
    role = item.get("opaque_role") or item["message"].get("role")
    return role in ("system", "developer")
