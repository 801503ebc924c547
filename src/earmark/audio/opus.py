"""Speech as Ogg Opus (RFC 6716 and 7845), which is a tenth the size of FLAC and which browsers play."""

import io
from collections.abc import Iterable
from itertools import chain

import av
import numpy as np

from earmark.audio.sound import Sound

_BITS_A_SAMPLE = 2  # This makes 32 kbit/s of wideband speech, which is 14 MB an hour.
_SILENCE = b"\xf8\xff\xfe"  # a packet of 20 ms with the silence flag set
_MARGIN = 0.06  # A packet also shapes the sound of its neighbours, so this many seconds around a span go with it.


def encode_opus(blocks: Iterable[Sound]) -> bytes:
    """One or more blocks of one rate as Ogg Opus."""
    blocks = iter(blocks)
    first, result = next(blocks), io.BytesIO()
    with av.open(result, "w", "ogg", container_options={"fflags": "+bitexact"}) as output:
        # The low-delay mode uses only the transform coder, which is several times faster than the speech coder.
        options = {"application": "lowdelay", "compression_level": "0", "frame_duration": "20"}
        stream = output.add_stream("libopus", first.rate, options, layout="mono", format="flt")
        stream.bit_rate = _BITS_A_SAMPLE * first.rate
        for block in chain([first], blocks):
            frame = av.AudioFrame.from_ndarray(np.asarray(block.samples, np.float32)[None], format="flt", layout="mono")
            frame.sample_rate = block.rate
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return result.getvalue()


def silence_opus(data: bytes, spans: Iterable[tuple[float, float]]) -> bytes:
    """What `encode_opus` made, with silence in the `spans` of seconds. The rest is copied, and so loses nothing."""
    coming, result = sorted(spans, reverse=True), io.BytesIO()
    with av.open(io.BytesIO(data), "r", "ogg") as source, av.open(result, "w", "ogg") as output:
        stream = output.add_stream_from_template(source.streams.audio[0])
        for packet in source.demux():
            if packet.pts is None or packet.time_base is None:
                continue
            now = packet.pts * packet.time_base.numerator / packet.time_base.denominator
            while coming and coming[-1][1] + _MARGIN < now:
                coming.pop()
            kept = packet
            if coming and coming[-1][0] - _MARGIN < now:
                kept = av.Packet(_SILENCE)
                kept.pts, kept.dts, kept.duration = packet.pts, packet.dts, packet.duration
                kept.time_base = packet.time_base
            kept.stream = stream
            output.mux(kept)
    return result.getvalue()
