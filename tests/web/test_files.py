import random

import pytest

from actors.stores import SQLiteStore
from tests.support import roomy
from tests.web.reads import Reads
from tests.web.support import PNG, client_of, everything_of, mounted, question, upload

PHOTO = PNG + random.Random(1).randbytes(200_000)


async def file_part(web, chat="trip"):
    return (await web.read(f"/chat/{chat}"))[0]["parts"][1]


@pytest.mark.parametrize("keep_transcript", [True, False])
async def test_history_gives_a_files_address_and_reads_none_of_its_bytes(store, keep_transcript):
    reads = Reads(store)
    async with (
        roomy(store, keep_transcript=keep_transcript) as chats,
        client_of(mounted(chats)) as web,
    ):
        await web.ask("Look", "q1", upload(PHOTO, "image/png", "map.png"))
        reads.forget()
        for url in "/chat", "/chat/trip/messages", "/chat/trip/info", "/chat/trip/stream":
            assert len((await web.get(url)).content) < 2000
        part = await file_part(web)
        assert reads.bytes < len(PHOTO) / 4
        assert (await web.get(f"http://site{part['url']}")).content == PHOTO
        assert reads.bytes > len(PHOTO)


@pytest.mark.parametrize("data", [PNG, PHOTO], ids=["inline", "apart"])
@pytest.mark.parametrize("host", ["", "https://site"])
async def test_an_edit_that_posts_a_files_address_back_keeps_that_file(web, chats, data, host):
    await web.ask("Look", "q1", upload(data, "image/png", "map.png"))
    part = await file_part(web)
    await web.ask("Look again", "q1", part | {"url": host + part["url"]}, messageId="q1")
    edited, _ = await chats.get("ann", await chats.get_or_create("ann", "trip"))
    assert (edited.text, [file.data for file in edited.files]) == ("Look again", [data])
    assert await file_part(web) == part


@pytest.mark.parametrize(("user", "chat"), [("bob", "trip"), ("bob", "new"), ("ann", "other")])
async def test_a_files_address_means_nothing_in_another_chat(web, chats, user, chat):
    await web.ask("Look", "q1", upload(PHOTO, "image/png"))
    part = await file_part(web)
    async with client_of(mounted(chats), user=user) as other:
        if chat != "new":
            await other.ask("Hi", chat=chat)
        before = await everything_of(chats, user)
        body = {"id": chat, "messages": [question("Mine", "q2", part)]}
        assert (await other.post("/chat", json=body)).status_code == 404
        file = part["url"].rpartition("/")[2]
        assert (await other.get(f"/chat/{chat}/files/{file}")).status_code == 404
        assert await everything_of(chats, user) == before


async def test_a_redacted_questions_file_is_no_longer_served(web):
    await web.ask("Look", "q1", upload(PHOTO, "image/png"))
    url = f"http://site{(await file_part(web))['url']}"
    assert (await web.get(url)).status_code == 200
    await web.post("/chat/trip/messages/q1/redact")
    assert (await web.get(url)).status_code == 404


EMPTY_ZSTD_FRAMES = b"\x50\x2a\x4d\x18\0\0\0\0" * 1024  # `filetype` recurses once for each


@pytest.mark.parametrize(
    ("data", "label", "served", "disposition"),
    [
        (PNG, "image/jpeg", "image/png", "inline"),
        (b"%PDF-1.7\n\0", "image/png", "application/pdf", "attachment"),
        (b"<script>1</script>", "image/png", "application/octet-stream", "attachment"),
        pytest.param(
            EMPTY_ZSTD_FRAMES, "image/png", "application/octet-stream", "attachment", id="zstd"
        ),
    ],
)
async def test_a_files_type_comes_from_its_bytes(web, data, label, served, disposition):
    await web.ask("Look", "q1", upload(data, label))
    headers = (await web.get(f"http://site{(await file_part(web))['url']}")).headers
    assert headers["content-type"] == served
    assert headers["content-disposition"].partition(";")[0] == disposition
    assert headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in headers["content-security-policy"]


async def test_resuming_an_ended_reply_on_another_worker_reads_no_file(tmp_path):
    second = SQLiteStore(tmp_path / "chats.db")
    reads = Reads(second)
    async with roomy(SQLiteStore(tmp_path / "chats.db")) as chats, client_of(mounted(chats)) as web:
        await web.ask("Look", "q1", upload(PHOTO, "image/png"))
    async with roomy(second) as chats, client_of(mounted(chats)) as web:
        assert (await web.get("/chat/trip/stream")).status_code == 200
    assert reads.bytes < len(PHOTO) / 4
