import anyio
import asyncpg
import pytest

from tests.cli.support import NEW, OLD, WRONG, damage, everything, fill, line, process, worker
from tests.support import PATIENCE, A, U, texts, until
from tests.support.faults import after_rekey_reads
from tests.support.inside import header_of_key, sealed_columns
from tests.support.tuning import tune


def headers(sql, location, table, column):
    """How the values in a column begin, which for an encrypted one names its key."""
    start = f"substr({column}, 1, 5)"
    hexed = f"encode({start}, 'hex')" if "://" in location else f"lower(hex({start}))"
    return set(sql(f"SELECT DISTINCT {hexed} FROM {{}}{table} WHERE length({column}) > 0").split())


@pytest.mark.thorough
@pytest.mark.parametrize("keys", [[], [OLD]], ids=["plain", "encrypted"])
async def test_every_value_ends_under_the_first_key(cli, location, sql, keys):
    await fill(location, *keys)
    before = await everything(location, *keys)
    assert (await cli("rekey", location, keys=[NEW, *keys])).status == 0
    for table, column in sealed_columns():
        assert headers(sql, location, table, column) == {header_of_key(NEW)}
    assert await everything(location, NEW) == before
    again = await cli("rekey", location, keys=[NEW])
    assert again == (0, "encrypted 0 values under the first key\n", "")


async def test_a_reply_can_still_be_followed_after_rekey(cli, location):
    async def answer(turn):
        yield "hello"

    async with worker(location, OLD) as chats:
        reply = await chats.start("ann", id := await chats.create("ann"), answer)
        await reply.wait()
    await cli("rekey", location, keys=[NEW, OLD])
    async with worker(location, NEW) as chats:
        found = await chats.follow("ann", id, after=reply.id)
        assert [event.data async for event in found.events()] == ["hello"]


async def test_without_the_stores_key_rekey_changes_nothing(cli, location):
    async with worker(location, NEW) as chats:
        await chats.create("ann", {"under the key that is given": "and met first"})
    async with worker(location, OLD, NEW) as chats:
        await chats.add("ann", await chats.create("ann"), U("hi"))
    assert (await cli("rekey", location)).failed_with("put the keys in")
    assert (await cli("rekey", location, keys=[WRONG, NEW])).failed_with(
        "none of the encryption keys"
    )
    assert len(await everything(location, OLD, NEW)) == 2


@pytest.mark.parametrize("keys", [[], [OLD]], ids=["plain", "encrypted"])
async def test_rekey_names_a_damaged_conversation_and_does_the_rest(cli, location, sql, keys):
    _, first, _ = await fill(location, *keys)
    before = await everything(location, *keys)
    damage(sql, location, first)
    result = await cli("rekey", location, keys=[NEW, *keys])
    assert (result.status, result.err.splitlines()[0]) == (1, f"conversation {first} is damaged")
    async with worker(location, NEW) as chats:
        await chats.delete("ann", first)
    assert await everything(location, NEW) == before[1:]


async def test_rekey_never_undoes_a_workers_write(cli, location, monkeypatch):
    async def write():
        if number := next(numbers, None):  # still under the old key, so it needs another try
            async with worker(location, OLD, NEW) as chats:
                await chats.update_metadata("ann", id, {"n": number})

    async with worker(location, OLD) as chats:
        id, numbers = await chats.create("ann", {"n": 0}), iter([1, 2, 3])
    after_rekey_reads(monkeypatch, ("conversations", "metadata"), write)
    assert (await cli("rekey", location, keys=[NEW, OLD])).status == 0
    assert [info.metadata for info, _ in await everything(location, NEW)] == [{"n": 3}]


@pytest.mark.thorough
async def test_rekey_fails_while_a_worker_writes_under_the_old_key(cli, location, monkeypatch):
    async def write():
        async with worker(location, OLD, NEW) as chats:
            await chats.create("ann", {"late": True})

    await fill(location, OLD)
    after_rekey_reads(monkeypatch, ("records", "body"), write)
    assert (await cli("rekey", location, keys=[NEW, OLD])).failed_with("a worker still writes")


async def test_rekey_gives_up_on_a_row_that_stays_locked(cli, postgres, monkeypatch):
    await fill(location := postgres.new_database(), OLD)
    tune(monkeypatch, lock_patience_seconds=0.05)
    db = await asyncpg.connect(location)
    await db.execute("BEGIN; SELECT FROM actors_records FOR UPDATE")
    result = await cli("rekey", location, keys=[NEW, OLD])
    await db.close()
    assert result.failed_with("row locked")


@pytest.mark.thorough
async def test_rekey_can_be_killed_and_run_again_beside_busy_workers(cli, location, sql, file):
    async def talk(chats, name):
        id, expected[name] = await chats.get_or_create("ann", name), list(past)
        while not done:
            new = [f"q{len(expected[name])}", f"a{len(expected[name])}"]
            await chats.post("ann", id, U(new[0]))
            async with chats.turn("ann", id) as turn:
                await turn.receive()
                turn.add(A(new[1]))
            expected[name] += new
            await chats.update_metadata("ann", id, {"count": len(expected[name])})

    def turns():
        return sum(map(len, expected.values()))

    def left():
        start = "substr(body, 1, 5)"
        old = f"'\\x{header_of_key(OLD)}'" if "://" in location else f"x'{header_of_key(OLD)}'"
        return int(sql(f"SELECT count(*) FROM {{}}messages WHERE {start} = {old}"))

    past, expected, done = [str(n) for n in range(100)], {}, False
    messages = [{"message": {"role": "user", "content": text}} for text in past]
    lines = [line(name=str(n), metadata={"count": 100}, messages=messages) for n in range(200)]
    await cli("import", location, file("".join(lines)), "--window", 4, keys=[OLD])

    async with (
        worker(location, NEW, OLD) as one,
        worker(location, NEW, OLD) as two,
        anyio.create_task_group() as tasks,
    ):
        for number in range(20):
            tasks.start_soon(talk, (one, two)[number % 2], str(number))
        await until(lambda: len(expected) == 20)
        running = process("rekey", location, keys=[NEW, OLD], waits_after=10_000)
        with running, anyio.fail_after(PATIENCE):
            while await anyio.to_thread.run_sync(left) == 20_000:
                pass
            running.kill()
        assert 0 < left() < 20_000
        turns_before = turns()
        assert (await cli("rekey", location, keys=[NEW, OLD])).status == 0
        assert turns() > turns_before
        done = True

    result = await cli("export", location, keys=[NEW])
    assert (result.status, len(result.lines())) == (0, 200)
    for data in result.lines():
        said = [item["message"]["content"] for item in data["messages"]]
        assert said == expected.get(data["name"], past)
        assert data["metadata"] == {"count": len(said)}
    async with worker(location, NEW) as chats:
        id = await chats.get_or_create("ann", "0")
        assert texts(await chats.get("ann", id))[-2:] == expected["0"][-2:]
