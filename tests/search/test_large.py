"""No step of a search takes in the whole of a large message, since that would hold up the loop."""

import json
import threading
import unicodedata

import pytest

from actors import Message
from actors.stores import MemoryStore
from tests.search.support import say, snippets
from tests.support import U, photo

AWKWARD = '语"\\\x01é\n'


@pytest.fixture
def store():
    return MemoryStore()


@pytest.fixture
def inputs_of(monkeypatch):
    """Watches a function, and collects what the event loop's thread gives it."""

    def watch(module, name):
        def watched(*arguments, **options):
            if threading.current_thread() is loop_thread:
                given.append(arguments[-1])
            return function(*arguments, **options)

        function, loop_thread, given = getattr(module, name), threading.current_thread(), []
        monkeypatch.setattr(module, name, watched)
        return given

    return watch


async def test_a_long_text_beside_a_photo_is_parsed_in_pieces(chats, inputs_of):
    question = photo(1, 5000)
    question["content"].append({"type": "text", "text": AWKWARD * 60_000 + " last word"})
    await say(chats, question)
    parsed = inputs_of(json, "loads")
    [snippet] = await snippets(chats, "last word")
    assert snippet.endswith(AWKWARD + " last word")
    assert max(map(len, parsed)) < 100_000


async def test_a_message_of_very_many_parts_is_parsed_off_the_loop(chats, inputs_of):
    parts = [{"type": "text", "text": f"part{number}"} for number in range(10_000)]
    await say(chats, Message.of({"role": "user", "content": parts}))
    parsed = inputs_of(json, "loads")
    assert len(await snippets(chats, "part9999")) == 1
    assert max(map(len, parsed), default=0) < 100_000


async def test_thousands_of_combining_marks_on_one_letter_are_normalised_in_pieces(
    chats, inputs_of
):
    """Composing text puts each letter's marks in order, in a time that grows as their square."""
    tone, vowel = "\u0e48", "\u0e38"
    await say(chats, U("ก" + (tone + vowel) * 2000 + " กุ้ง"))
    composed = inputs_of(unicodedata, "normalize")
    assert len(await snippets(chats, "กุ้ง")) == 1
    assert composed and not any((tone + vowel) * 50 in text for text in composed)
