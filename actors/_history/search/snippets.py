"""Chooses the piece of a text to show for a match."""

from actors._history.search.folding import is_dependent

LENGTH = 160
_LEAD = 50  # characters before the match
_REACH = 20  # how far a cut may move to find a space. Chinese and Thai may have none.
_JOINER = "\u200d"


def around(text: str, start: int, length: int) -> str:
    """Cut at most `LENGTH` characters around a match, exactly as they are in the text."""
    lead = min(_LEAD, max(0, LENGTH - length) // 2)
    low = max(0, min(start - lead, len(text) - LENGTH))
    high = min(len(text), low + LENGTH)
    end = min(start + length, high)
    low = _best_cut(text, range(low, min(low + _REACH, start) + 1))
    high = _best_cut(text, range(high, max(high - _REACH, end) - 1, -1))
    return text[low:high].strip()


def _best_cut(text: str, places: range) -> int:
    """The first place that is between words, or else the first that splits no letter."""
    for place in places:
        if place in (0, len(text)) or text[place - 1].isspace() or text[place].isspace():
            return place
    return next((place for place in places if not _splits_a_letter(text, place)), places[0])


def _splits_a_letter(text: str, place: int) -> bool:
    before, after = text[place - 1], text[place]
    is_skin_tone = "\U0001f3fb" <= after <= "\U0001f3ff"
    return is_dependent(after) or is_skin_tone or _JOINER in (before, after)
