"""`earmark listen`."""

import json
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from io import BufferedIOBase
from typing import TYPE_CHECKING, Annotated, cast

import typer

from earmark.cli import options as o
from earmark.cli.asking import UNKNOWN
from earmark.cli.output import note
from earmark.errors import UsageError

if TYPE_CHECKING:
    from earmark.arrays import Array
    from earmark.timeline import Stream, Update

_PATIENCE = 1.5  # seconds that a voice has to earn a name before it is shown as unknown


def listen(
    gallery: o.GalleryPath,
    source: Annotated[str | None, typer.Argument(metavar="-", help="- for standard input.")] = None,
    rate: Annotated[
        int | None, typer.Option(metavar="HZ", help="Standard input is raw mono 16-bit PCM at this rate.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="The microphone's number, or part of its name.")
    ] = None,
    channel: o.OneChannel = None,
    track: o.Track = None,
    false_accept: o.GalleryFalseAccept = None,
    model: o.Model = None,
    as_json: Annotated[bool, o.flag("--json", help="Every update, as one JSON object a line.")] = False,
) -> None:
    """Name whoever is speaking now, from a microphone or from audio piped in. Ctrl-C stops."""
    from earmark.audio.limits import MAX_RATE, MIN_RATE
    from earmark.timeline import live

    if source not in (None, "-"):
        raise UsageError(f"listen takes a microphone or - for standard input; for {source}, use `earmark timeline`")
    if rate is not None and not MIN_RATE <= rate <= MAX_RATE:
        raise UsageError(f"--rate is in hertz, from {MIN_RATE} to {MAX_RATE}; not {rate}")
    piped = source == "-" or (device is None and _redirected())
    if piped and (device or (rate and channel)):
        raise UsageError("--device is for a microphone, and raw PCM has one channel; drop the option")
    if track and (rate or not piped):
        raise UsageError("a microphone and raw PCM have only one sound track; drop --track")
    opened = o.existing(gallery, model)
    opened.stream(16000, false_accept=false_accept)  # loads the models before audio starts to queue
    pipe = cast(BufferedIOBase, sys.stdin.buffer)
    audio: AbstractContextManager[live.Live]
    if piped:
        audio = nullcontext(live.raw(pipe, rate)) if rate else live.encoded(pipe, channel, track)
    else:
        audio = live.microphone(device, rate, channel)
    with suppress(KeyboardInterrupt), audio as (found, chunks):
        if not piped:
            note("Listening; Ctrl-C stops.")
        updates = _updates(opened.stream(found, false_accept=false_accept), chunks)
        if message := opened.recognizer().note:
            updates = _noting_unknown(updates, message)
        for line in (json.dumps(u.as_json(), ensure_ascii=False) for u in updates) if as_json else _changes(updates):
            print(line, flush=True)


def _redirected() -> bool:
    """Whether standard input is a pipe or a file; a service's is neither, and wants the microphone."""
    try:
        return not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)
    except (OSError, ValueError):
        return False


def _updates(stream: "Stream", chunks: "Iterable[Array]") -> "Iterator[Update]":
    """The stream's updates, and its verdict when the audio ends or Ctrl-C is pressed."""
    with suppress(KeyboardInterrupt):
        for chunk in chunks:
            yield from stream.feed(chunk)
    yield from stream.finish()


def _noting_unknown(updates: "Iterable[Update]", message: str) -> "Iterator[Update]":
    """Pass the updates on, and print `message` the first time that a voice is left without a name."""
    settled, noted = 0.0, False
    for update in updates:
        if update.speaker or not update.speaking:
            settled = update.time
        elif not noted and (update.final or update.time - settled >= _PATIENCE):
            note(f"note: {message}")
            noted = True
        yield update


def _changes(updates: "Iterable[Update]") -> Iterator[str]:
    """A line for each change of speaker, and one for the verdict."""
    shown, settled = None, 0.0
    for update in updates:
        stranger = f"{UNKNOWN} (voice {update.voice})" if update.voice else UNKNOWN
        who = update.speaker or (stranger if update.speaking else "(silence)")
        if update.final:
            yield f"{update.time:.2f}\t{who}\t{update.probability:.2f}\tverdict"
            return
        if update.speaker or not update.speaking:
            settled = update.time
        elif update.time - settled < _PATIENCE or not update.voice:
            continue
        if who != shown:
            yield f"{update.time:.2f}\t{who}" + (f"\t{update.probability:.2f}" if update.speaker else "")
        shown = who
