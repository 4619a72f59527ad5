"""Which texts a query finds, and what is shown of them. No store has a say in that."""

# ruff: noqa: RUF001

import unicodedata

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actors import InvalidArgument, InvalidOwner
from actors.stores import MemoryStore
from tests.search.support import say, snippets
from tests.support import A, U, everything_in, roomy

ALPHABETS = "ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ АБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЭЮЯ"


@pytest.fixture
def store():
    return MemoryStore()


def apart(text):
    return unicodedata.normalize("NFD", text)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("ISTANBUL", "İstanbul"),
        ("DIYARBAKIR", "Diyarbakır"),
        ("cafe", "café"),
        ("CAFÉ", apart("café")),
        ("STRASSE", "Straße"),
        ("strasse", "STRAẞE"),
        ("ΟΔΟΣ", "οδός"),
        ("ЕЛКА", "ёлка"),
        (ALPHABETS, ALPHABETS.lower()),
        ("lodz", "Łódź"),
        ("soren", "Søren"),
        ("viet", "Việt"),
        ("office", "oﬃce"),
        ("abc123", "ＡＢＣ１２３"),
        ("2024", "٢٠٢٤"),
        ("don't", "don’t"),
        ("don't", "don´t"),
        ("a\\1", "a＼1"),
        ('"so"', "“so”"),
        ("1-2", "1–2"),
        ("hyphen", "hy\u00adphen"),
        ("❤", "❤\ufe0f"),
        ("محمد", "مُحَمَّد"),
        ("احمد", "أحـمد"),
        ("שלום", "שָׁלוֹם"),
        ("ガイド", "ｶﾞｲﾄﾞ"),
        ("がっこう", apart("がっこう")),
        ("한국", apart("한국")),
        ("\u095b", "\u091c\u093c"),
    ],
)
async def test_spellings_that_people_take_for_the_same_find_each_other(chats, one, other):
    await say(chats, U(f"<{one}>"), A(f"<{other}>"), U("nothing"))
    for query in one, other:
        assert await snippets(chats, query) == [f"<{other}>", f"<{one}>"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("कल", "कुल"),
        ("कम", "काम"),
        ("ปา", "ป่า"),
        ("ไม้", "ไม่"),
        ("か", "が"),
        ("か", apart("が")),
        ("バ", "パ"),
        ("하", "한"),
        ("하", apart("한")),
    ],
)
async def test_a_mark_that_is_no_accent_makes_another_word(chats, one, other):
    await say(chats, U(one), A(other))
    assert [await snippets(chats, one), await snippets(chats, other)] == [[one], [other]]


async def test_a_hit_has_every_word_in_any_order_and_even_inside_another(chats):
    await say(chats, U("red"), A("fox"), U("Foxes are RED"), A("我明天去北京开会"))
    assert await snippets(chats, " red\u3000fox\n") == ["Foxes are RED"]
    assert await snippets(chats, "北京") == ["我明天去北京开会"]
    assert await snippets(chats, "京北") == []


@pytest.mark.parametrize("sign", [*"%_'\"[](){}*?.^$|\\\0", ".*", "\\n", '","'])
async def test_punctuation_in_a_query_is_matched_literally(chats, sign):
    await say(chats, U(f"a{sign}b"), A("a-b a\nb ab axb"))
    for query in sign, f"a{sign}b":
        assert await snippets(chats, query) == [f"a{sign}b"]


@pytest.mark.thorough
@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.text(min_size=1, max_size=6), min_size=1, max_size=6), st.data())
def test_a_word_copied_from_any_text_finds_it(words, data):
    async def main():
        async with roomy() as chats:
            await say(chats, U(text))
            assert await snippets(chats, word) == [text.strip()]

    words = [f"x{word}" for word in words]
    text, word = " ".join(words), data.draw(st.sampled_from(words))
    anyio.run(main)


@pytest.mark.parametrize(
    "query", ["", " \n\u3000", "\u200b\u0301", "SECRET" * 200, "SECRET\ud800", None, b"SECRET"]
)
async def test_a_bad_query_is_refused_and_not_quoted(chats, query):
    with pytest.raises(InvalidArgument, match="the query") as caught:
        await chats.search("ann", query)
    assert "SECRET" not in everything_in(caught.value)


async def test_a_bad_owner_limit_or_cursor_is_refused(chats):
    with pytest.raises(InvalidOwner):
        await chats.search(" ", "word")
    with pytest.raises(InvalidArgument, match="limit"):
        await chats.search("ann", "word", limit=0)
    for cursor in "7", "7.1", "-7", "1.1.1.x", "9" * 30 + ".1.1.1":
        with pytest.raises(InvalidArgument, match="cursor"):
            await chats.search("ann", "word", cursor=cursor)


@pytest.mark.parametrize("filler", ["before", "Straße", apart("été"), "ﷺ", "ｶﾞｲﾄﾞ"])
async def test_a_snippet_is_whole_words_of_the_original_around_the_first_match(chats, filler):
    text = f"{filler} " * 200 + "the CAFÉ opens " + f"{filler} " * 200 + "late"
    await say(chats, A(text))
    [hit] = (await chats.search("ann", "late cafe")).items
    assert f"{filler} the CAFÉ opens {filler}" in hit.snippet
    assert f" {hit.snippet} " in text
    assert 100 < len(hit.snippet) <= 160
    assert "CAF" not in repr(hit)


@pytest.mark.parametrize("letter", ["ที่", apart("한"), "👩🏽\u200d🚀"])
async def test_a_snippet_without_spaces_splits_no_letter(chats, letter):
    for extra in range(4):
        await say(chats, A(letter * 100 + "word" + "s" * extra + letter * 100))
    found = await snippets(chats, "word")
    assert {each.replace(letter, "").rstrip("s") for each in found} == {"word"}


async def test_a_word_is_found_wherever_a_long_text_is_cut_for_reading(chats):
    for length in range(2**14 - 8, 2**14 + 2):
        await say(chats, U("é" * length + " needle and on"))
    found = await snippets(chats, "needle")
    assert len(found) == 10
    assert all(each.endswith("needle and on") for each in found)
