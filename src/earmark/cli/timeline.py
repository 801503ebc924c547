"""`earmark timeline` and `earmark diarize`."""

from functools import partial
from typing import Annotated

import typer

from earmark.cli import options as o
from earmark.cli.report import TURN_COLUMNS, Format, Out, Report, Segments

Speakers = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="How many people speak in each recording, if you know.")
]


def timeline(
    gallery: o.GalleryPath,
    sources: o.Sources,
    speakers: Speakers = None,
    segments: Segments = None,
    form: Format = None,
    out: Out = None,
    false_accept: o.GalleryFalseAccept = None,
    channel: o.Channel = None,
    track: o.Track = None,
    model: o.Model = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    as_json: o.Json = False,
    as_csv: o.Csv = False,
) -> None:
    """Say who spoke when, with names. Turns may overlap, and each distinct voice has a number."""
    from earmark.backend import require_rate
    from earmark.diarization import check_speakers
    from earmark.recognition.voices import diarizer_for
    from earmark.timeline.batch import timelines
    from earmark.timeline.transcribed import name_speakers

    check_speakers(speakers)
    found = o.expand(sources, channel, track)
    report = Report(found, segments, form, out, as_json, as_csv)
    with o.working(jobs, cluster) as pool:
        opened = o.existing(gallery, model, pool)
        rate = require_rate(opened.false_accept if false_accept is None else false_accept)
        recognizer = opened.recognizer()
        diarizer = diarizer_for(recognizer.method, model)
        work = partial(name_speakers, recognizer, false_accept=rate, speakers=speakers, diarizer=diarizer)
        results = timelines(work, found, pool, report.transcripts, local=cluster is None)
        failed = report.write(results, TURN_COLUMNS, channel)
    raise typer.Exit(int(failed))


def diarize(
    sources: o.Sources,
    speakers: Speakers = None,
    segments: Segments = None,
    form: Format = None,
    out: Out = None,
    channel: o.Channel = None,
    track: o.Track = None,
    model: o.Model = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    as_json: o.Json = False,
    as_csv: o.Csv = False,
) -> None:
    """Say who spoke when, as numbered voices, with no gallery. Turns may overlap."""
    from earmark.diarization import check_speakers, load_diarizer
    from earmark.timeline import anonymous_timeline
    from earmark.timeline.batch import timelines

    check_speakers(speakers)
    found = o.expand(sources, channel, track)
    report = Report(found, segments, form, out, as_json, as_csv)
    with o.working(jobs, cluster) as pool:
        work = partial(anonymous_timeline, load_diarizer(model=model), speakers=speakers)
        results = timelines(work, found, pool, local=cluster is None)
        failed = report.write(results, {"start": None, "end": None}, channel)
    raise typer.Exit(int(failed))
