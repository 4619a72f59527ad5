from datetime import datetime, timedelta

import pytest

from actors import Message, Supervisor
from tests.web.support import PNG, client_of, everything_of, mounted, path, upload


async def test_chats_are_listed_latest_first_a_page_at_a_time(web):
    for name in "abc":
        await web.ask(f"About {name}", chat=name)
    first = await web.read("/chat", limit=2)
    rest = await web.read("/chat", limit=2, cursor=first["next_cursor"])
    assert [chat["title"] for chat in first["items"]] == ["About c", "About b"]
    assert ([chat["id"] for chat in rest["items"]], rest["next_cursor"]) == (["a"], None)


async def test_no_page_is_longer_than_200_whatever_the_limit(web, chats):
    for number in range(201):
        id = await chats.get_or_create("ann", str(number))
    await chats.add("ann", id, *[Message.user("Hi"), Message.assistant("Hello")] * 150)
    assert len((await web.read("/chat", limit=10**6))["items"]) == 200
    assert len((await web.read("/chat/200/messages", limit=10**6))["items"]) == 200
    newest = await web.get("/chat/200")
    earlier = await web.get(f"http://site{newest.links['next']['url']}")
    assert (len(newest.json()), len(earlier.json()), earlier.links) == (200, 100, {})


@pytest.mark.parametrize("query", ["limit=0", "limit=x", "limit=" + "9" * 5000, "cursor=?"])
async def test_a_bad_limit_or_cursor_is_a_400_that_names_it(web, query):
    await web.ask("Hi")
    for url in "/chat?", "/chat/trip/messages?", "/search?q=hi&":
        response = await web.get(url + query)
        assert response.status_code == 400
        assert query.partition("=")[0] in response.json()["detail"]


async def test_empty_chats_are_created_up_to_the_default_cap_and_say_when_they_expire(clock):
    async with Supervisor(clock=clock) as chats, client_of(mounted(chats)) as web:
        responses = [await web.put(f"/chat/{number}") for number in [*range(21), 0]]
        assert [r.status_code for r in responses] == [201] * 20 + [429, 200]
        assert responses[20].json()["error"] == "CapacityReached"
        chat = responses[0].json()
        begins, ends = (datetime.fromisoformat(chat[key]) for key in ("created_at", "expires_at"))
        assert (chat["title"], ends - begins) == (None, timedelta(minutes=30))


async def test_a_deleted_chat_has_no_messages_and_no_info(web):
    await web.ask("Hi")
    assert (await web.delete("/chat/trip")).status_code == 204
    assert await web.texts() == []
    assert (await web.get("/chat/trip/info")).status_code == 404
    assert (await web.get("/chat/trip/stream")).status_code == 204
    assert (await web.post("/chat/trip/stop")).json() is False


async def test_the_title_follows_the_first_question_through_edits_switches_and_redaction(web):
    await web.ask("To Rome")
    await web.ask("By train", "q2")
    await web.edit("By bus", "q2")
    assert await web.title() == "To Rome"
    await web.edit("To Oslo")
    assert await web.title() == "To Oslo"
    rome, _ = (await web.read("/chat/trip"))[0]["metadata"]["versions"]
    await web.post(f"/chat/trip/messages/{rome}/switch")
    assert await web.title() == "To Rome"
    await web.post("/chat/trip/messages/q1/redact")
    assert await web.title() is None


async def test_a_rename_outlasts_an_edit_until_it_is_taken_back(web):
    await web.put("/chat/trip")
    assert (await web.patch("/chat/trip", json={"title": "Summer"})).json()["title"] == "Summer"
    await web.ask("To Rome")
    await web.edit("To Oslo")
    assert await web.title() == "Summer"
    assert (await web.patch("/chat/trip", json={"title": " "})).json()["title"] == "To Oslo"


async def test_without_a_transcript_the_title_follows_an_edit_and_outlasts_its_question():
    async with Supervisor() as chats, client_of(mounted(chats)) as web:
        await web.ask("To Rome")
        await web.edit("To Oslo")
        for number in range(2, 7):
            await web.ask("And then?", f"q{number}")
        assert "To Oslo" not in await web.texts()
        assert await web.title() == "To Oslo"


async def test_clearing_a_chat_erases_its_title_and_the_next_question_gives_another(web, chats):
    await web.ask("To Rome")
    assert (await web.delete("/chat/trip/messages")).status_code == 204
    assert (await web.texts(), await web.title()) == ([], None)
    assert "Rome" not in str(await everything_of(chats))
    await web.ask("To Oslo")
    assert await web.title() == "To Oslo"


async def test_a_title_is_one_short_line_and_a_lone_file_lends_its_name(web):
    await web.ask("  Two\nlines " + "x" * 100)
    assert await web.title() == "Two lines " + "x" * 49 + "…"
    await web.ask("", "q1", upload(PNG, "image/png", "map.png"), chat="map")
    assert await web.title("map") == "map.png"
    await web.ask("", "q1", upload(b"a,b", "text/csv", "costs.csv"), chat="costs")
    assert await web.title("costs") == "costs.csv"


async def test_a_title_is_renewed_after_the_application_clears_the_chat_and_greets(web, chats):
    await web.ask("To Rome")
    id = await chats.get_or_create("ann", "trip")
    await chats.clear("ann", id)
    await chats.add("ann", id, Message.assistant("Welcome"))
    await web.ask("To Oslo", "q2")
    assert await web.title() == "To Oslo"


async def test_a_clients_metadata_is_kept_apart_from_the_servers(web, chats):
    id = await chats.get_or_create("ann", "trip", {"plan": "free"})
    chat = (await web.patch("/chat/trip", json={"metadata": {"plan": "gold"}})).json()
    assert chat["metadata"] == {"plan": "gold"}
    assert (await chats.info("ann", id)).metadata == {"plan": "free", "client": {"plan": "gold"}}


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ('{"title": "Mine", "plan": "gold"}', 400),
        ('{"title": "Mine", "first_question": {}}', 400),
        ('{"title": "Mine", "metadata": []}', 400),
        ('{"title": 7}', 400),
        (f'{{"title": "{"x" * 201}"}}', 400),
        ('{"title": "\\ud800"}', 422),
        ('{"metadata": {"a": NaN}}', 422),
        ("[" * 10_000, 400),
        ("", 400),
        (f'{{"metadata": {{"a": "{"x" * 2**14}"}}}}', 413),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_a_bad_update_is_refused_and_stores_nothing(web, chats, body, status):
    await web.put("/chat/trip")
    before = await everything_of(chats)
    headers = {"content-type": "application/json"}
    assert (await web.patch("/chat/trip", content=body, headers=headers)).status_code == status
    assert await everything_of(chats) == before


@pytest.mark.parametrize("name", ["a/stream", "50%2F?#&", "é 😀", "search", "/", "x/", "\x00"])
async def test_a_name_with_any_characters_leads_to_its_own_chat(web, name):
    await web.ask("Decoy", chat="a")
    await web.ask("Hi", chat=name)
    assert await web.texts(name) == ["Hi", "You said Hi"]
    assert (await web.read(f"{path(name)}/info"))["id"] == name


@pytest.mark.parametrize("name", ["..", "two\r\nlines"])
async def test_a_name_that_no_path_can_carry_is_reached_by_its_conversation_id(web, name):
    await web.ask("Hi", chat=name)
    [chat] = (await web.read("/chat"))["items"]
    assert (chat["id"], await web.texts(chat["conversation_id"])) == (name, ["Hi", "You said Hi"])
    assert (await web.delete(path(chat["conversation_id"]))).status_code == 204


async def test_a_conversation_with_no_name_is_on_no_route(web, chats):
    id = await chats.create("ann")
    await chats.add("ann", id, Message.user("Internal"))
    assert (await web.read("/chat"))["items"] == []
    assert (await web.read("/search", q="internal"))["items"] == []
    assert await web.texts(id) == []
    assert (await web.delete(path(id))).status_code == 404


async def test_a_search_hit_on_another_branch_leads_to_its_message(web):
    await web.ask("To Rome")
    await web.edit("To Oslo")
    answer, asked = (await web.read("/search", q="ROME"))["items"]
    assert (asked["chat"]["id"], asked["message_id"], asked["snippet"]) == ("trip", "q1", "To Rome")
    await web.post(f"/chat/trip/messages/{answer['version']}/switch")
    assert [m["id"] for m in await web.read("/chat/trip")] == ["q1", answer["message_id"]]
    assert (await web.get("/search")).status_code == 400
