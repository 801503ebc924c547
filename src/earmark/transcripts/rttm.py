"""RTTM, the format in which diarisers write their turns."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from earmark.corpus.lists import at_line, seconds_in
from earmark.errors import UsageError
from earmark.transcripts.times import checked_span
from earmark.transcripts.transcript import Segment

_FORM = "SPEAKER file 1 start duration <NA> <NA> label <NA> <NA>"
_LAST_FIELDS = re.compile(r"(?:(?:<NA>|[-+.\de]+)(?: \S+)?)?")
_OTHER_ROWS = "SPKR-INFO SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P"


def parse_rttm(lines: list[str], path: PurePath) -> Iterator[Segment]:
    """A segment for each ``SPEAKER`` row. `path` names the file in errors."""
    for number, line in enumerate(lines, 1):
        fields = line.split()
        if not fields or fields[0].startswith((";", "#")) or fields[0].upper() in _OTHER_ROWS.split():
            continue
        with at_line(path, number):
            # A space in a name shifts the fields, which leaves no confidence in the ninth.
            if fields[0].upper() != "SPEAKER" or len(fields) < 8 or not _LAST_FIELDS.fullmatch(" ".join(fields[8:])):
                raise UsageError(f"not RTTM; write `{_FORM}`, with no spaces in names")
            start, duration = seconds_in("start", fields[3]), seconds_in("duration", fields[4])
            label = None if fields[7] == "<NA>" else fields[7]
            yield Segment(*checked_span(start, start + duration), label, file=fields[1])
