"""Explaining an answer, as a picture, a page or JSON."""

import os
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from earmark.backend import FALSE_ACCEPT
from earmark.corpus import Recording
from earmark.errors import UsageError
from earmark.explain.curves import Curves, follow
from earmark.explain.reasons import Reasons
from earmark.explain.window_log import WindowLog
from earmark.features import Band
from earmark.features.front_end import with_speech
from earmark.recognition import identification
from earmark.recognition.excerpts import rereadable
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.voices import voice_windows


class Explanation(Reasons):
    """An answer with its reasons, which can be drawn and saved."""

    def png(self) -> bytes:
        """Suh and Kim's Figure 1 for this recording."""
        from earmark.explain import figure, rendering

        return rendering.png(figure.draw(self))

    def html(self) -> str:
        """One page that loads nothing else."""
        from earmark.explain import rendering

        return rendering.page("explanation.html", explanation=self, match=self.match, picture=self.png())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture or the page, as the suffix of `path` says."""
        Path(path).write_bytes(self.png() if is_png(path) else self.html().encode())


def is_png(path: str | os.PathLike[str]) -> bool:
    """Whether `path` names a picture and not a page. Raises UsageError if it names neither."""
    if (suffix := Path(path).suffix.lower()) not in (".png", ".html", ".htm"):
        raise UsageError(f"{os.fspath(path)}: an explanation is a picture or a page; end the name in .png or .html")
    return suffix == ".png"


def explain(recognizer: Recognizer, recording: Recording, *, false_accept: float = FALSE_ACCEPT) -> Explanation:
    """The answer of `identify` with its reasons. The recording may be a pipe."""
    with rereadable(recording) as recording, tempfile.TemporaryFile() as file:
        match, voice = identification.match(recognizer, recording, false_accept=false_accept)
        log = WindowLog(file)
        clips = with_speech(log.outlining(recognizer.front_end.all_clips(recording.blocks())))
        if voice:
            deque(clips, maxlen=0)  # The waveform is drawn for the whole recording.
            log.record(window for _, window in voice_windows(recognizer, recording, {voice: voice.alone}))
        else:
            log.record(recognizer.windows(clips))
        speakers = [recognizer.names.index(candidate.speaker) for candidate in match.candidates[:2]]
        curves = follow(recognizer, log, speakers)
    threshold = None
    if not recognizer.classifier:
        threshold = round(float(curves.weighted[:, 0].sum() - recognizer.decide(log.total).scores[speakers[0]]), 4)
    narrow = [recognizer.names[n] for n in speakers if recognizer.compared_in(log.total)[n] == Band.NARROW]
    notes = list(_notes(recognizer, bool(voice), narrow, curves))
    return Explanation(match, recognizer.method.name, false_accept, curves, threshold, bool(voice), notes)


def _notes(recognizer: Recognizer, partial: bool, narrow: list[str], curves: Curves) -> Iterator[str]:
    if partial:
        yield "Several voices are heard, and the curves follow the one that the answer is for. A timeline shows all."
    if recognizer.classifier:
        yield f"{recognizer.method.name} ranks the speakers, and builtin judges whether its choice is a stranger."
    elif narrow:
        yield f"Compared in the telephone band, which has its own threshold: {' and '.join(narrow)}."
    for expert in sorted(curves.estimated):
        yield f"The score of the {expert} is no sum over frames, so its curve comes from short parts, each scored."
