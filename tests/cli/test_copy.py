import base64
from datetime import timedelta

import anyio
import pytest

from actors import AlreadyCommitted, TurnWindow
from bench import copying
from tests.cli.support import (
    OLD,
    VARIABLE,
    everything,
    exports,
    fill,
    line,
    process,
    worker,
)
from tests.stores import earlier
from tests.stores.sessions import as_victim, outwait_the_victim
from tests.support import U, eventually, roomy, store_at, texts, until


async def test_copy_needs_no_key_and_everything_arrives_as_it_was(cli, location, other):
    branched, _, posted = await fill(location, OLD, lifetime=7200, idle_timeout=3600)
    result = await cli("copy", location, other)
    assert (result.status, result.out[:23]) == (0, "copied 4 conversations;")
    assert await everything(other, OLD) == await everything(location, OLD)
    async with worker(other, OLD) as chats:
        assert not await chats.post("ann", posted, U("again"), key="post")
        with pytest.raises(AlreadyCommitted):
            await chats.add("ann", branched, U("again"), key="turn")
        await chats.add("ann", branched, U("new"))
        assert texts(await chats.get("ann", branched))[-1] == "new"


@pytest.mark.thorough
async def test_what_format_1_wrote_can_be_copied_and_rekeyed(cli, old_store, postgres):
    old, target = old_store("sqlite", 1, "part plain"), postgres.new_database()
    await cli("migrate", old.location)
    key = base64.b64encode(earlier.KEY).decode()
    assert (await cli("copy", old.location, target)).failed_with(VARIABLE)  # it is half plain
    assert (await cli("copy", old.location, target, keys=[key])).status == 0
    await old._replace(location=target).assert_unchanged()
    before = await cli("export", old.location, keys=[key])
    assert (await cli("rekey", target, keys=[OLD, key])).status == before.status == 0
    assert await cli("export", target, keys=[OLD]) == before


@pytest.mark.thorough
async def test_a_later_copy_brings_over_each_kind_of_change(cli, location, other):
    branched, summarised, posted = await fill(location)
    await cli("copy", location, other)
    async with worker(location) as chats:
        [message] = await chats.peek("ann", summarised)
        for change in [
            lambda: chats.update_metadata("ann", summarised, {"new": 1}),  # it stays the lowest
            lambda: chats.update_metadata("ann", summarised, {"new": 1}, message_id=message.id),
            lambda: chats.post("ann", posted, U("more")),
            lambda: chats.add("ann", summarised, U("more")),
            lambda: chats.clear("ann", branched),
            lambda: chats.create("ann"),
        ]:
            await change()
            assert "copied 1 conversation;" in (await cli("copy", location, other)).out
            assert await everything(other) == await everything(location)


@pytest.mark.thorough
async def test_copy_never_overwrites_what_changed_in_the_target(cli, location, other):
    ahead, diverged, _ = await fill(location)
    await cli("copy", location, other)
    async with worker(location) as source, worker(other) as target:
        await source.add("ann", diverged, U("in the source"))
        for id in ahead, diverged:
            await target.add("ann", id, U("in the target"))
    before = await everything(other)
    result = await cli("copy", location, other, "--prune")
    assert (result.status, result.err.splitlines()[0]) == (
        1,
        f"conversation {diverged} was left out: it has changed in both stores",
    )
    assert "1 newer in the target" in result.out
    assert await everything(other) == before


@pytest.mark.thorough
async def test_a_later_copy_deletes_what_its_source_has_deleted_and_nothing_else(
    cli, location, other, file, tmp_path
):
    named, *_ = await fill(location)
    await cli("import", third := tmp_path / "third.db", file(line(owner="yan")))
    for source in location, third:
        await cli("copy", source, other)
    async with worker(location) as source, worker(other) as target:
        await source.delete("ann", named)
        await source.get_or_create("ann", "trip")
        await target.create("zed")
    result = await cli("copy", location, other)
    assert result.status == 0
    assert "deleted 1 conversation that the source does not have" in result.out
    assert await everything(other) == await everything(location)
    assert len(await everything(other, owners=["yan", "zed"])) == 2
    assert (await cli("copy", location, other, "--prune")).status == 0
    assert [data["owner"] for data in await exports(other, owners=["yan", "zed"])] == ["zed"]


async def test_prune_keeps_a_changed_copy_whose_original_was_deleted(cli, location, other):
    id, *_ = await fill(location)
    await cli("copy", location, other)
    async with worker(location) as source, worker(other) as target:
        await source.delete("ann", id)
        await target.add("ann", id, U("only here"))
        assert (await cli("copy", location, other, "--prune")).status == 0
        assert texts(await target.get("ann", id))[-1] == "only here"


@pytest.mark.parametrize("keep_transcript", [True, False])
async def test_copy_carries_the_transcript_choice_and_the_idle_timeout(
    cli, location, other, clock, keep_transcript
):
    async with worker(
        location, keep_transcript=keep_transcript, idle_timeout=3600, clock=clock
    ) as chats:
        id = await chats.create("ann")
    await cli("copy", location, other)
    async with roomy(store_at(other), window=TurnWindow(1), clock=clock) as chats:
        clock.advance(600)
        for text in "ab":
            await chats.add("ann", id, U(text))
        assert len((await chats.export("ann", id))["messages"]) == (2 if keep_transcript else 1)
        info = await chats.info("ann", id)
        assert info.expires_at - info.updated_at == timedelta(hours=1)


async def test_a_handler_that_saved_and_was_interrupted_runs_again_in_the_copied_store(
    cli, location, other
):
    async def fail(turn):
        await turn.save()
        seen.append("first")
        await anyio.sleep_forever()

    async def handle(turn):
        seen.append(texts(turn.messages))

    seen = []
    async with worker(location, on_post=fail, post_delay=0) as chats:
        await chats.post("ann", await chats.create("ann"), U("hello"))
        await until(lambda: seen)
    await cli("copy", location, other)
    async with worker(other, on_post=handle, post_delay=0):
        await until(lambda: len(seen) == 2)
    assert seen[1] == ["hello"]


@pytest.mark.thorough
async def test_a_copy_that_is_killed_midway_can_be_run_again(cli, location, other, sql, file):
    await cli("import", other, file("".join(line(str(n), f"o{n % 3}") for n in range(4000))))
    await cli("migrate", location)

    def copied():
        return int(sql("SELECT count(*) FROM {}conversations"))

    with process("copy", other, as_victim(location), waits_after=2000) as running:
        eventually(copied)
        running.kill()
    outwait_the_victim(location, sql)
    assert copied() < 4000
    assert (await cli("copy", other, location)).status == 0
    assert (await cli("export", location)).out == (await cli("export", other)).out


async def test_the_copy_benchmark_notices_when_two_stores_differ(cli, postgres, tmp_path):
    source, target = str(tmp_path / "chats.db"), postgres.new_database()
    await fill(source)
    await cli("copy", source, target)
    assert await copying.are_equal(source, target)
    postgres.sql(target, "UPDATE actors_messages SET time = 1 WHERE position = 9")
    assert not await copying.are_equal(source, target)


async def test_an_imported_chat_keeps_its_place_in_time_through_a_copy(cli, location, other, file):
    async with worker(location) as chats:
        await chats.create("ann", {"title": "today"})
    dated = [line(title=year, updated_at=f"{year}-01-01T00:00Z") for year in ("2021", "2020")]
    for text in dated:
        await cli("import", location, file(text))
        await cli("copy", location, other)
    for store in location, other:
        titles = [info.metadata["title"] for info, _ in await everything(store)]
        assert titles == ["2020", "2021", "today"]
