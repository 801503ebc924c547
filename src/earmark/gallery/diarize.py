"""`earmark.diarize`, which takes its source as a gallery's methods do."""

from functools import partial

from earmark.diarization import check_speakers, load_diarizer
from earmark.gallery.sources import Source, answer_one
from earmark.neural.model_file import ModelPath
from earmark.parallel import Pool
from earmark.timeline import Turn, anonymous_timeline


def diarize(
    source: Source,
    *,
    speakers: int | None = None,
    channel: int | None = None,
    track: int | None = None,
    model: ModelPath = None,
    jobs: int | None = None,
) -> list[Turn]:
    """Who spoke when in one recording, as numbered voices, with no gallery. Turns may overlap.

    `speakers` is how many people speak, if that is known. `model` names the embedding model's file, and the work runs
    on `jobs` threads.
    """
    check_speakers(speakers)
    work = partial(anonymous_timeline, load_diarizer(model=model), speakers=speakers, pool=Pool(jobs))
    return answer_one(work, source, channel, track)
