"""`earmark timeline`."""

import typer

from earmark.cli import options as o
from earmark.cli.report import TURN_COLUMNS, Format, Out, Report, Segments


def timeline(
    gallery: o.GalleryPath,
    sources: o.Sources,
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
    """Say who spoke when. Pauses are left out, and overlapping speech gets one name."""
    from earmark.timeline.batch import timelines

    found = o.expand(sources, channel, track)
    report = Report(found, segments, form, out, as_json, as_csv)
    # Whisper's segments often hold two people, so turns are laid over them. Other segments are named as they are.
    to_name = report.transcripts if report.transcripts and not report.transcripts.has_json else None
    with o.working(jobs, cluster) as pool:
        opened = o.existing(gallery, model, pool)
        rate = opened.false_accept if false_accept is None else false_accept
        results = timelines(opened.recognizer(), found, pool, to_name, rate)
        failed = report.write(results, TURN_COLUMNS, channel, already_named=to_name is not None)
    raise typer.Exit(int(failed))
