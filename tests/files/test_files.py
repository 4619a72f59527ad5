import base64
import json

import pytest

from actors import (
    ConversationUnavailable,
    FileUnavailable,
    InvalidMessage,
    Message,
    MessageWindow,
    StoreError,
    TurnWindow,
)
from tests.calls.support import calling
from tests.files.support import FORMS, photo, said, showing, stored_files
from tests.support import A, U, roomy, store_at
from tests.support.examples import load
from tests.support.faults import around_file_reads, forbid_file_reads


@pytest.mark.parametrize("form", FORMS)
async def test_a_file_is_stored_apart_as_bytes_and_comes_back_byte_for_byte(place, form):
    data = photo(1)
    message = showing(data, form)
    async with place.worker() as one, place.worker() as two:
        cid = await one.create("ann")
        async with one.turn("ann", cid) as turn:
            turn.add(message, A("Nice"))
            prompt = json.dumps(turn.prompt())
        async with two.turn("ann", cid) as turn:
            assert json.dumps(turn.prompt()) == prompt
        assert (await said(two, cid))[0] == message

        [body] = await stored_files(place)
        assert len(data) <= len(body) < len(data) + 40
        assert (data in body) is not place.sealed
        assert max(map(len, await place.bodies())) < 3000

        hollow, _ = await said(two, cid, files=False)
        [file] = hollow.files
        assert (file.media_type, file.size, file.data) == ("image/jpeg", len(data), None)
        assert (hollow.text, hollow.format) == (message.text, message.format)
        assert len(json.dumps(hollow.to_dict())) < 300
        assert file.id == message.files[0].id
        assert (await two.file("ann", cid, file.id)).data == data


async def test_a_text_document_and_a_tools_screenshot_count_as_files(place):
    text = 'Grüße, "you"\n' * 500
    source = {"type": "text", "media_type": "text/plain", "data": text}
    document = {"role": "user", "content": [{"type": "document", "source": source, "title": "a"}]}
    shot = showing(photo(1), "anthropic").to_dict()["content"]
    result = {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "c", "content": shot}],
    }
    messages = [*map(Message.of, [document, *calling("anthropic", ("c", "f")), result])]
    async with place.worker() as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, *messages)
        assert await said(chats, cid) == messages
        files = [file for message in await said(chats, cid, files=False) for file in message.files]
        found = [await chats.file("ann", cid, file.id) for file in files]
        assert [(f.name, f.data) for f in found] == [("a", text.encode()), (None, photo(1))]
        assert len(await stored_files(place)) == 2


async def test_odd_messages_come_back_as_they_were(place):
    def question(text, *photos):
        images = [showing(data).to_dict()["content"][1] for data in photos]
        return Message.of({"role": "user", "content": [{"type": "text", "text": text}, *images]})

    data = photo(1, 9000)
    own_id = base64.b64encode(showing(data).files[0].id.encode()).decode()
    messages = [
        question("twice", data, data),
        question("one begins as the other does", data, data + photo(2)),
        question(base64.b64encode(data).decode(), data),
        question(own_id, data),
    ]
    async with place.worker() as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, *messages)
        assert await said(chats, cid) == messages
        for hollow, message in zip(await said(chats, cid, files=False), messages, strict=True):
            assert hollow.text == message.text
            assert (hollow.files[0].data is None) is (message in messages[:2])
            assert [file.id for file in hollow.files] == [file.id for file in message.files]


@pytest.mark.parametrize("keep_transcript", [True, False])
async def test_a_page_without_files_reads_none(place, monkeypatch, keep_transcript):
    async with place.worker(keep_transcript=keep_transcript) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, showing(photo(1)))
        forbid_file_reads(monkeypatch)
        [hollow] = await said(chats, cid, files=False)
        assert hollow.files[0].data is None
        with pytest.raises(InvalidMessage, match="files=False"):
            await chats.add("ann", cid, hollow.to_dict())
        with pytest.raises(InvalidMessage, match="files=False"):
            await chats.add("ann", cid, hollow)


async def test_a_file_is_kept_once_and_goes_with_its_last_message(place):
    async with place.worker() as chats:
        cid = await chats.create("ann")
        [first] = await chats.add("ann", cid, showing(photo(1)))
        id, before = first.files[0].id, await stored_files(place)
        async with chats.turn("ann", cid, instead_of=first.id) as turn:
            turn.add(showing(photo(1), "gemini"))
        assert await stored_files(place) == before  # not even written again

        await chats.redact("ann", cid, first.id)
        assert (await chats.file("ann", cid, id)).data == photo(1)
        async with chats.turn("ann", cid) as turn:
            turn.rewind()
        assert await stored_files(place) == []
        with pytest.raises(FileUnavailable):
            await chats.file("ann", cid, id)


@pytest.mark.parametrize("ending", ["eviction", "clear", "delete", "expiry"])
async def test_a_file_is_erased_with_its_message(place, clock, ending):
    settings = {"keep_transcript": False, "window": TurnWindow(1), "lifetime": 60, "clock": clock}
    async with place.worker(**settings) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, showing(photo(1)))
        if ending == "eviction":
            await chats.add("ann", cid, U("next"))
        elif ending == "expiry":
            clock.advance(61)
            await chats.purge_expired()
        else:
            await getattr(chats, ending)("ann", cid)
        assert await stored_files(place) == []


async def test_a_file_outlives_a_commit_that_erases_its_message_and_adds_it_again(place):
    async with place.worker() as one, place.worker() as two:
        cid = await one.create("ann")
        await one.add("ann", cid, showing(photo(1)))
        for edit in "rewind", "clear":
            async with one.turn("ann", cid) as turn:
                getattr(turn, edit)()
                turn.add(showing(photo(1)))
            assert await two.get("ann", cid) == (showing(photo(1)),)
            assert len(await stored_files(place)) == 1


async def test_a_window_that_is_refilled_from_the_transcript_has_its_files(place):
    async with place.worker(window=MessageWindow(1)) as small, place.worker() as large:
        cid = await small.create("ann")
        _, answer, _ = await small.add("ann", cid, showing(photo(1)), A("Nice"), U("And?"))
        assert (await large.get("ann", cid))[0] == showing(photo(1))
        async with small.turn("ann", cid, instead_of=answer.id) as turn:
            assert turn.messages == (showing(photo(1)),)


async def test_a_file_that_is_erased_while_a_window_is_read_is_no_error(place, monkeypatch):
    async def late(read):
        monkeypatch.undo()
        await writer.add("ann", cid, U("next"))
        return await read()

    settings = {"keep_transcript": False, "window": TurnWindow(1)}
    async with place.worker(**settings) as writer, place.worker(**settings) as reader:
        cid = await writer.create("ann")
        await writer.add("ann", cid, showing(photo(1)))
        around_file_reads(monkeypatch, late)
        assert await reader.peek("ann", cid) == (U("next"),)


async def test_a_small_file_stays_in_its_message_and_is_found_there(place):
    async with place.worker() as chats:
        cid = await chats.create("ann")
        [stored] = await chats.add("ann", cid, showing(photo(1, 100)))
        async with chats.turn("ann", cid, instead_of=stored.id) as turn:
            turn.add(U("another branch"))
        assert await stored_files(place) == []
        assert (await chats.file("ann", cid, stored.files[0].id)).data == photo(1, 100)


async def test_a_file_is_only_its_owners_and_only_its_conversations(place):
    async with place.worker() as chats:
        cid, other = await chats.create("ann"), await chats.create("ann")
        [stored] = await chats.add("ann", cid, showing(photo(1)))
        id = stored.files[0].id
        with pytest.raises(ConversationUnavailable):
            await chats.file("bob", cid, id)
        for where, wanted in (other, id), (cid, "0" * 36), (cid, "../x\0"), (cid, None):
            with pytest.raises(FileUnavailable):
                await chats.file("ann", where, wanted)
        assert (id in repr(await place.everything())) is not place.sealed


async def test_an_export_carries_its_files_and_a_restore_keeps_them_apart(place):
    async with place.worker() as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, showing(photo(1)), showing(photo(1), "anthropic"))
        data = json.loads(json.dumps(await chats.export("ann", cid)))
        await chats.delete("ann", cid)
        assert data["messages"][0]["message"] == showing(photo(1)).to_dict()
        copy = await chats.restore("ann", data)
        assert await said(chats, copy) == [showing(photo(1)), showing(photo(1), "anthropic")]
        assert len(await stored_files(place)) == 1


async def test_a_missing_file_is_damage_and_never_an_empty_picture(location, sql):
    async with roomy(store_at(location)) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, showing(photo(1)))
    sql("DELETE FROM {}records WHERE kind = 'file'")
    async with roomy(store_at(location)) as chats:
        for call in chats.get, chats.transcript:
            with pytest.raises(StoreError, match="damaged"):
                await call("ann", cid)


async def test_the_guides_page_leads_to_each_file(chats, cid):
    guide = load("docs/guides/files.md")
    await chats.add("ann", cid, showing(photo(1)))
    [shown] = await guide.load_page(chats, "ann", cid)
    data, media_type, _ = await guide.download(chats, "ann", cid, shown["files"][0].split("/")[-1])
    assert (shown["text"], data, media_type) == ("Look", photo(1), "image/jpeg")
