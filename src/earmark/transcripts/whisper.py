"""The JSON of Whisper, faster-whisper, WhisperX and whisper.cpp: read, and written again with speakers.

The first three have a list of `segments`, each with `start`, `end` and `text`, and perhaps `words`. faster-whisper
writes no file itself, so its segments may also be a bare list. whisper.cpp has a `transcription`, whose segments
have `offsets` in milliseconds, and with ``-ojf`` `tokens`, which are pieces of words.
"""

import json
import math
import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import PurePath
from typing import Any

from earmark.corpus.lists import as_text
from earmark.corpus.recording import printable
from earmark.errors import ListError, UsageError
from earmark.transcripts.assignment import AssignedSegment
from earmark.transcripts.times import checked_span, timestamp
from earmark.transcripts.transcript import Segment, Transcript, Word, divide_text

Entry = dict[str, Any]

_CPP = "transcription"
_SPECIAL_TOKEN = re.compile(r"\[_\w+\]")  # such as [_BEG_] and [_TT_150]
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3000-\u9fff\uff00-\uffef]$")  # Thai, Lao, Chinese and Japanese
_STRAY = 1.0  # seconds by which a token may come before its segment
_TUPLE_WORD = "start", "end", "word", "probability"  # faster-whisper's words were tuples before version 1.1


def parse_json(data: bytes, path: PurePath) -> Transcript:
    """The transcript in a JSON file. `path` names the file in errors."""
    name = printable(str(path))
    # whisper.cpp writes each token's bytes as they are, even if they are only part of a character.
    text = data.decode("utf-8-sig", "surrogateescape") if b'"t_dtw"' in data else as_text(data, path)
    try:
        document = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise ListError(f"{name}, line {error.lineno}: not JSON ({error.msg}); export it again") from None
    except (RecursionError, ValueError):
        raise ListError(f"{name}: not JSON that a transcriber writes; export it again") from None
    entries = document.get(_list_key(document)) if isinstance(document, dict) else document
    if not isinstance(entries, list):
        raise ListError(
            f"{name}: it has no list of segments; give the JSON of Whisper, faster-whisper, WhisperX or whisper.cpp"
        )
    segments = []
    for number, entry in enumerate(entries, 1):
        try:
            segments.append(_segment(entry))
        except UsageError as error:
            raise ListError(f"{name}, segment {number}: {error}") from None
    return Transcript(segments, document)


def with_speakers(transcript: Transcript, assigned: Sequence[AssignedSegment]) -> Any:
    """A copy of a transcript's document, with its segments split and named as `assign_speakers` found them."""
    document = transcript.document
    originals = document[_list_key(document)] if isinstance(document, dict) else document
    entries = [
        entry
        for index, parts in groupby(assigned, lambda part: part.index)
        for entry in _named_entries(originals[index], transcript.segments[index], list(parts))
    ]
    if len(entries) > len(originals) and all(type(entry.get("id")) is int for entry in entries):
        for number, entry in enumerate(entries, entries[0]["id"]):
            entry["id"] = number
    if not isinstance(document, dict):
        return entries
    document = document | {_list_key(document): entries}
    if "word_segments" in document:  # WhisperX lists every word once more
        document["word_segments"] = [word for entry in entries for word in entry.get("words") or ()]
    return document


def _list_key(document: Entry) -> str:
    return _CPP if _CPP in document and "segments" not in document else "segments"


def _segment(entry: Any) -> Segment:
    if not isinstance(entry, dict) or not isinstance(entry.get("text", ""), str):
        raise UsageError("not an object with a start, an end and a text; export the file again")
    start, end = _times(entry)
    if start is None or end is None:
        raise UsageError("its start or end is missing or not a number; write seconds from 0 up, such as 12.5")
    words = tuple(map(_word, _word_entries(entry)))
    if "offsets" in entry and any(word.start is not None and word.start < start - _STRAY for word in words):
        # The tokens count on another clock than their segment, such as that of the audio with its pauses cut out.
        words = tuple(Word(None, None, word.text) for word in words)
    label = _valid(entry["speaker"]).strip() if isinstance(entry.get("speaker"), str) else ""
    return Segment(*checked_span(start, end), label or None, _valid(entry.get("text", "")).strip(), words=words)


def _times(entry: Entry) -> tuple[float | None, float | None]:
    if isinstance(offsets := entry.get("offsets"), dict):
        return _seconds(offsets.get("from"), 1000), _seconds(offsets.get("to"), 1000)
    return _seconds(entry.get("start"), 1), _seconds(entry.get("end"), 1)


def _seconds(value: Any, per_second: int) -> float | None:
    if isinstance(value, str):
        raise UsageError(f"the time {value[:40]!r} is text; write it as a number, such as 12.5")
    if type(value) not in (int, float) or not -per_second < value < math.inf:
        return None
    return float(min(max(0, value), 10**12)) / per_second


def _word_entries(entry: Entry) -> list[list[Entry]]:
    """The objects that make up each word of a segment: one, or the several tokens of whisper.cpp."""
    items = entry.get(_words_key(entry)) or []
    if isinstance(items, list):
        items = [dict(zip(_TUPLE_WORD, item, strict=False)) if isinstance(item, list) else item for item in items]
    if not isinstance(items, list) or not all(isinstance(i, dict) and isinstance(_spelling(i), str) for i in items):
        raise UsageError("its words are not a list of objects, each with a word; export the file again")
    if _words_key(entry) == "words":
        return [[item] for item in items]
    groups: list[list[Entry]] = []
    last = ""  # the end of the word so far
    for token in items:
        piece = _piece(token)
        if not groups or (last and piece and (piece[0].isspace() or _UNSPACED.search(_valid(last)))):
            groups.append([])
            last = ""
        groups[-1].append(token)
        last = (last + piece)[-4:]
    return groups


def _words_key(entry: Entry) -> str:
    return "tokens" if "offsets" in entry else "words"


def _spelling(item: Entry) -> Any:
    return item.get("word", item.get("text"))


def _piece(item: Entry) -> str:
    return "" if _SPECIAL_TOKEN.fullmatch(spelling := _spelling(item)) else str(spelling)


def _word(items: list[Entry]) -> Word:
    times = [time for item in items if _piece(item) for time in _times(item) if time is not None]
    start, end = checked_span(min(times), max(times)) if times else (None, None)
    return Word(start, end, _valid("".join(map(_piece, items))))


def _valid(text: str) -> str:
    """Text that can be printed: the bytes of a character that tokens had split are joined again."""
    text = re.sub(r"[\ud800-\udc7f\udd00-\udfff]", "\ufffd", text)
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def _named_entries(entry: Entry, segment: Segment, parts: list[AssignedSegment]) -> list[Entry]:
    groups, key = _word_entries(entry), _words_key(entry)
    texts = divide_text(_valid(entry.get("text", "")), segment.words, [part.words.start for part in parts])
    results, offset = [], 0
    for part, text in zip(parts, texts, strict=True):
        result = _named(entry, part)
        if groups:
            result[key] = [_named(item, part) for number in part.words for item in groups[number]]
        if len(parts) > 1:
            result |= {"text": text} | _time_fields(entry, part)
            if key == "words" and "tokens" in entry:
                result["tokens"] = []  # only the model's tokeniser could say which belong to which words
            if isinstance(entry.get("chars"), list):
                result["chars"] = entry["chars"][offset : None if part is parts[-1] else offset + len(text)]
        results.append(result)
        offset += len(text)
    return results


def _named(entry: Entry, part: AssignedSegment) -> Entry:
    named = entry | {"speaker": part.speaker, "voice": part.voice}
    if part.voice is None:
        del named["voice"]
    return named


def _time_fields(entry: Entry, part: AssignedSegment) -> Entry:
    if "offsets" not in entry:
        return {"start": part.start, "end": part.end}
    offsets = {"from": round(1000 * part.start), "to": round(1000 * part.end)}
    return {"timestamps": {key: timestamp(ms / 1000, ",") for key, ms in offsets.items()}, "offsets": offsets}
