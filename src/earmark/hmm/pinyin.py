"""From a transcript in characters or pinyin to initials and finals."""

import re
import unicodedata
from functools import cache
from itertools import groupby
from typing import NamedTuple

from pypinyin import lazy_pinyin
from pypinyin.contrib.tone_convert import to_finals, to_initials, to_normal
from pypinyin.pinyin_dict import pinyin_dict


class Syllable(NamedTuple):
    """A Mandarin syllable without its tone, as an initial (which may be empty) and a final.

    Finals are written in full (`uei`, `iou`, `v` for ü), and y and w belong to them.
    """

    initial: str
    final: str


# The i of zi and that of zhi are two sounds, and neither is the i of ji.
_APICAL = dict.fromkeys(["z", "c", "s"], "i(z)") | dict.fromkeys(["zh", "ch", "sh", "r"], "i(zh)")
_TONE_MARKS = dict.fromkeys(map(ord, "\u0304\u0301\u030c\u0300"))
_SPOKEN = re.compile(r"[^\W_]|%")  # unlike punctuation
_LONGEST = len("zhuang")


@cache
def syllables() -> dict[str, Syllable]:
    """Mandarin's syllables by their spelling without tone: the usual reading of every character."""
    readings = {readings.split(",")[0] for readings in pinyin_dict.values()}
    return {spelling: _divide(spelling) for spelling in sorted(set(map(to_normal, readings)))}


def _divide(spelling: str) -> Syllable:
    initial, final = to_initials(spelling), to_finals(spelling)
    if not final:  # a hum
        return Syllable("", "n")
    return Syllable(initial, _APICAL.get(initial, final) if final == "i" else final)


def transcribe(text: str) -> list[Syllable | None]:
    """The syllables of a transcript in characters or pinyin.

    None stands for any number of unknown syllables: digits, foreign words, or a missing transcript.
    """
    text = unicodedata.normalize("NFKC", text)
    if any(ord(character) in pinyin_dict for character in text):
        spellings = lazy_pinyin(text, errors=lambda other: "?" if _SPOKEN.search(other) else "")
    else:
        spellings = _spelt(text)
    found: list[Syllable | None] = []
    for syllable, run in groupby(map(syllables().get, spellings)):
        found += run if syllable else [None]
    return found or [None]


def _spelt(text: str) -> list[str]:
    """Pinyin with tone marks, tone numbers or neither. Nothing, if most words are not pinyin."""
    plain = unicodedata.normalize("NFD", text.lower()).translate(_TONE_MARKS)
    plain = re.sub("u[\u0308:]", "v", plain)
    words = [_split(letters) for letters, _ in re.findall(r"([^\W\d_]+)[0-5]?|(\d+)", plain)]
    if sum(map(bool, words)) < 0.7 * len(words):
        return []
    return [spelling for word in words for spelling in word or ["?"]]


def _split(word: str) -> list[str]:
    """The syllables of a pinyin word, or nothing if it is not one.

    Pinyin puts an apostrophe before a syllable that begins with a, e or o, so only the first one here may.
    """
    word = re.sub("(?<=[jqxy])v", "u", re.sub("(?<=[ln])ue", "ve", word))
    splits: dict[int, list[str]] = {0: []}
    for end in range(1, len(word) + 1):
        for start in range(max(0, end - _LONGEST), end):
            part = word[start:end]
            fits = start == 0 or part[0] not in "aeo"
            if fits and start in splits and part in syllables() and re.search("[aeiouv]", part):
                splits.setdefault(end, [*splits[start], part])
        if end not in splits and word[end - 1] == "r" and end - 1 in splits and end > 1:
            splits[end] = splits[end - 1]  # the r of huar colours the final
    return splits.get(len(word), [])
