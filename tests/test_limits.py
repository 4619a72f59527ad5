"""What is past a limit is refused, or left for the next page, before it can use up memory."""

import gzip
import subprocess
import sys

import pytest

from actors import InvalidArgument, InvalidMessage, TurnWindow
from tests.cli.support import process
from tests.support import PATIENCE, S, U, photo, roomy, store_at, texts
from tests.support.examples import ROOT

MIB = 2**20
needs_a_cap = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")

# The cap is set once the arguments exist, and leaves the call a fixed amount more.
UNDER_A_CAP = """
import asyncio, resource, sys
from actors import ActorsError, Decision
from tests.support import S, U, roomy, store_at

async def endless(text):
    while True:
        yield text

async def streaming(turn, text):
    async for _ in turn.stream(endless(text)):
        pass

async def replying(chats, cid, event):
    reply = await chats.start("ann", cid, lambda turn: endless(event))
    raise (await reply.wait()).error

async def again(call):
    for number in range(10_000):
        await call(number)

def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}

async def main(location, call):
    async with roomy(store_at(location)) as chats:
        cid = await chats.get_or_create("ann", "chat")
        text = "x" * 30 * 2**20
        names = globals() | {"chats": chats, "cid": cid, "text": text, "big": U(text)}
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 200 * 2**20,) * 2)
        for each in call:
            try:
                print(len((await eval(each, names)).items))
            except ActorsError as error:
                print(type(error).__name__, error)

asyncio.run(main(sys.argv[1], sys.argv[2:]))
"""
REFUSALS = {
    "chats.add('ann', cid, {'role': 'user', 'content': [text] * 1000})": "larger than 32 MiB",
    "chats.create('ann', {'a': [text] * 1000})": "larger than 32 MiB",
    "chats.add('ann', cid, *[big] * 1000)": "larger than 1 GB",
    "chats.add('ann', cid, *[S(str(n)) for n in range(20_000)])": "1,000 system messages",
    "chats.add('ann', cid, U('q'), key=text)": "InvalidArgument key is longer",
    "chats.post('ann', cid, U('q'), key=text)": "InvalidArgument key is longer",
    "chats.post('ann', cid, *[U('q')] * 100_000)": "more than 1,000 messages",
    "chats.post('ann', cid, *[big] * 1000)": "larger than 64 MiB",
    "chats.create(text)": "InvalidOwner",
    "chats.create('ann', nested(101))": "100 levels",
    "chats.run('ann', cid, lambda turn: streaming(turn, 'x' * 2**20))": "32 MiB",
    "replying(chats, cid, {'a': 'x' * 2**20})": "32 MiB",
    "chats.run('ann', cid, print, decisions={str(n): Decision.approve() for n in range(257)})": (
        "at most 256 decisions"
    ),
    "again(lambda n: chats.post('ann', cid, U('q')))": "ConversationBusy",
    "chats.search('ann', text)": "InvalidArgument the query is longer",
    "chats.search('ann', 'word', cursor=text)": "InvalidArgument cursor must",
    "chats.wake('ann', cid, 60, key=text)": "InvalidArgument",
    "again(lambda n: chats.wake('ann', cid, 60, key=str(n)))": "ConversationBusy",
    "chats.get_or_create('ann', text)": "the name is longer",
    "chats.restore('ann', {'messages': [{'message': big, 'id': text}]})": "1 to 200 printable",
    "chats.restore('ann', {'messages': [{'message': S(str(n))} for n in range(20_000)]})": (
        "1,000 system messages"
    ),
    "chats.restore('ann', {'messages': [], 'posts': [{'messages': [{'message': big}]}] * 999})": (
        "takes the inbox past 64 MiB"
    ),
}


@pytest.fixture
def anyio_backend():
    return "asyncio"


def under_a_cap(location, *calls):
    command = [sys.executable, "-c", UNDER_A_CAP, str(location), *calls]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=4 * PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


async def pages(read, **options):
    found, cursor = [], None
    while not found or cursor:
        page = await read(cursor=cursor, limit=10**30, **options)
        found.append(page.items)
        cursor = page.next_cursor
    return found


@pytest.mark.thorough
@needs_a_cap
def test_what_is_past_a_limit_is_refused_under_a_cap_on_memory(tmp_path):
    printed = under_a_cap(tmp_path / "chats.db", *REFUSALS)
    for line, expected in zip(printed, REFUSALS.values(), strict=True):
        assert expected in line


@needs_a_cap
@pytest.mark.thorough
async def test_a_page_of_large_items_is_read_under_a_cap_on_memory(location):
    text = "x" * 6 * MIB
    async with roomy(store_at(location), window=TurnWindow(1)) as chats:
        cid = await chats.get_or_create("ann", "chat")
        for number in range(40):
            await chats.create("bob", {"text": text})
            await chats.add("ann", cid, U(text) if number < 20 else photo(number, 4_700_000))
    calls = [f"chats.transcript('ann', cid, newest_first={way})" for way in (False, True)]
    assert under_a_cap(location, "chats.conversations('bob')", *calls) == ["2"] * 3


@needs_a_cap
@pytest.mark.thorough
def test_import_refuses_an_endless_line_under_a_cap_on_memory(tmp_path):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1500 * MIB,) * 2)

    path = tmp_path / "in.gz"
    path.write_bytes(gzip.compress(b"x" * 16 * MIB) * 200)
    with process("import", tmp_path / "chats.db", path, preexec_fn=cap) as running:
        assert b"line 1: it is longer than 512 MiB" in running.communicate()[1]


async def test_a_limit_past_the_ceiling_leaves_the_rest_for_the_next_page():
    async with roomy(keep_transcript=True) as chats:
        for _ in range(1001):
            cid = await chats.create("ann")
        await chats.add("ann", cid, *[U("q")] * 1001)
        listed = await pages(lambda **page: chats.conversations("ann", **page))
        said = await pages(lambda **page: chats.transcript("ann", cid, **page))
        assert [*map(len, listed)] == [*map(len, said)] == [1000, 1]


async def test_a_listing_is_paged_by_its_bytes_and_loses_nothing(store):
    sizes = [0, 17, 0, 9, 9, 0]
    async with roomy(store) as chats:
        for number, size in reversed([*enumerate(sizes)]):
            await chats.create("ann", {"number": number, "text": "é" * (size * MIB // 2)})
        found = await pages(lambda **page: chats.conversations("ann", **page))
    numbers = [[info.metadata["number"] for info in page] for page in found]
    assert numbers == [[0], [1], [2, 3], [4, 5]]


@pytest.mark.thorough
@pytest.mark.parametrize("keep_transcript", [True, False])
async def test_a_transcript_is_paged_by_its_bytes_and_loses_nothing(store, keep_transcript):
    messages = [U("a"), U("x" * 17 * MIB), U("b"), photo(1, 7 * MIB), U("x" * 9 * MIB), U("c")]
    async with roomy(store, keep_transcript=keep_transcript) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, *messages)
        for newest_first, expected in (False, "0 1 23 45"), (True, "54 32 1 0"):
            found = await pages(
                lambda **page: chats.transcript("ann", cid, **page), newest_first=newest_first
            )
            positions = ["".join(str(entry.position) for entry in page) for page in found]
            assert " ".join(positions) == expected


async def test_a_key_and_a_post_may_reach_their_limits_and_no_more(chats, cid):
    assert await chats.post("ann", cid, *[U("q")] * 1000, key="k" * 4096)
    with pytest.raises(InvalidMessage, match="more than 1,000 messages"):
        await chats.post("ann", cid, *[U("q")] * 1001)
    with pytest.raises(InvalidArgument, match="key is longer"):
        chats.turn("ann", cid, key="k" * 4097)
    assert len(await chats.inbox("ann", cid)) == 1000


async def test_only_system_messages_that_stay_in_force_count_against_their_limit():
    async with roomy(window=TurnWindow(2)) as chats:
        cid = await chats.create("ann")
        await chats.add("ann", cid, *[S(str(n)) for n in range(1000)])
        with pytest.raises(InvalidMessage, match="1,000 system messages"):
            await chats.add("ann", cid, *[S(f"new {n}") for n in range(1001)])
        assert len(await chats.get("ann", cid)) == 1000
        await chats.add("ann", cid, *[S("the same")] * 10_000)
        assert texts(await chats.get("ann", cid)) == ["the same"]
