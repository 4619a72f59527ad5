"""Folds text, so that spellings which a person takes for the same are the same bytes.

Each character is folded by itself: it is decomposed, loses its accents, and has its case folded.
Then what is left is composed again, so that "か" is no part of "が", nor "하" of "한".

Only the marks that writers leave out at will count as accents. The vowel signs of Devanagari and
the tones of Thai make another word, and they stay.
"""

# ruff: noqa: RUF001

import re
import unicodedata
from collections.abc import Set
from functools import lru_cache

_ACCENTS = re.compile(
    "["
    "\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\ufe20-\ufe2f"  # Latin, Greek and Cyrillic
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"  # Hebrew
    "\u0610-\u061a\u064b-\u065f\u0670\u06d6-\u06ed\u0640"  # Arabic, including the tatweel
    "\u0711\u0730-\u074a"  # Syriac
    "\ufe00-\ufe0f\U000e0100-\U000e01ef"  # variation selectors
    "]"
)
# Unicode does not decompose these, but keyboards put one for the other.
_TYPED_AS = {
    "'": "‘’‚‛ʻʼ′׳´",
    '"': "“”„‟«»״",
    "-": "‐‒–—―−־",
    "/": "⁄",
    "ae": "æ",
    "d": "đð",
    "h": "ħ",
    "i": "ı",
    "l": "ł",
    "o": "ø",
    "oe": "œ",
    "\u0627": "\u0671",  # alef wasla is typed as alef
    "\u0643": "\u06a9",  # Persian kaf is typed as Arabic kaf
    "\u064a": "\u06cc",  # Persian yeh is typed as Arabic yeh
}
_PLAINER = {ord(each): plain for plain, others in _TYPED_AS.items() for each in others}
_ASCII = bytes(range(128))
_MOST_PASSES = 48  # for more characters than this, one pass of `translate` is quicker
_MOST_MARKS = 30  # on one letter, as in Unicode's own "stream-safe" text
_BARRIER = "\u034f"  # the invisible character that stream-safe text puts into a longer run


def fold(text: bytes, letters: Set[str] | None = None) -> bytes:
    """Fold UTF-8 text. This is written for speed, since a search folds all of an owner's messages.

    Given a query's `letters`, it leaves alone any character that would fold to none of them.
    """
    text = text.lower()  # which changes only ASCII
    if text.isascii():
        return text
    # Few characters change, so each is replaced at once wherever it stands.
    changes, dependents, may_compose = {}, "", False
    for character in set(text.translate(None, _ASCII).decode(errors="ignore")):
        folded, its_dependents = _folded(character)
        dependents += its_dependents
        if letters is not None and folded and letters.isdisjoint(folded):
            continue
        may_compose |= bool(its_dependents)
        if folded != character:
            changes[character] = folded
    if len(changes) > _MOST_PASSES:
        text = text.decode(errors="ignore").translate(str.maketrans(changes)).encode()
    else:
        for character, folded in changes.items():
            text = folded.encode().join(_finder(character).split(text))
    return _composed(text.decode(errors="ignore"), dependents).encode() if may_compose else text


def is_dependent(character: str) -> bool:
    """Whether a character belongs to the previous one: a mark, or a Hangul syllable's tail."""
    return unicodedata.category(character).startswith("M") or "\u1160" <= character <= "\u11ff"


def _composed(text: str, dependents: str) -> str:
    """Normalise to NFC, after breaking up long runs of marks, which sort in quadratic time."""
    long_run = f"[{''.join(sorted(set(dependents)))}]{{{_MOST_MARKS}}}"
    return unicodedata.normalize("NFC", re.sub(long_run, r"\g<0>" + _BARRIER, text))


@lru_cache(maxsize=1024)
def _finder(character: str) -> re.Pattern[bytes]:
    """A pattern for one character. Splitting on it is several times as quick as `bytes.replace`."""
    return re.compile(re.escape(character.encode()))


@lru_cache(maxsize=8192)
def _folded(character: str) -> tuple[str, str]:
    """The folded character, and all the dependent characters in it before or after folding."""
    if unicodedata.category(character) == "Cf":  # invisible, like a soft hyphen
        return "", ""
    if character.isdecimal():
        return str(int(character)), ""
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", character.translate(_PLAINER)))
    folded = unicodedata.normalize("NFC", bare.casefold().translate(_PLAINER))
    return folded, "".join(filter(is_dependent, character + folded)) if folded else ""
