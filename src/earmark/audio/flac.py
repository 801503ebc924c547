"""Sound as compact 16-bit FLAC."""

import io
import math
from collections.abc import Iterable
from tempfile import SpooledTemporaryFile

import av
import numpy as np

from earmark.audio.sound import Sound
from earmark.errors import AudioError

_FULL_SCALE = 1 << 15
_QUIET = _FULL_SCALE / 16


def encode_flac(blocks: Iterable[Sound]) -> bytes:
    """Blocks of one rate as FLAC; the same samples give the same bytes, however they are cut.

    16-bit audio is kept exactly. Other audio that would clip, or that is quiet enough to suffer
    from rounding, is scaled by a power of two, so it reads back at another level.
    """
    with SpooledTemporaryFile(1 << 24) as spool:  # the gain depends on the last block too
        rate, peak, exact = 0, 0.0, True
        for block in blocks:
            scaled = np.asarray(block.samples, np.float32) * _FULL_SCALE
            rate = block.rate
            top = float(scaled.max(initial=0)) * _FULL_SCALE / (_FULL_SCALE - 1)  # int16 stops one short
            peak = max(peak, top, -float(scaled.min(initial=0)))
            exact = exact and np.array_equal(scaled, np.rint(scaled))
            spool.write(scaled.tobytes())
        if not spool.tell():
            raise AudioError("it holds no samples; give a recording with sound")
        rescale = peak > _FULL_SCALE or (peak < _QUIET and not exact)
        shift = math.floor(math.log2(_FULL_SCALE / peak)) if rescale else 0

        spool.seek(0)
        result = io.BytesIO()
        with av.open(result, "w", "flac", container_options={"fflags": "+bitexact"}) as output:
            options = {"compression_level": "2", "frame_size": "4096", "threads": "1"}
            stream = output.add_stream("flac", rate, options, layout="mono", format="s16")
            while data := spool.read(1 << 20):
                whole = np.rint(np.ldexp(np.frombuffer(data, np.float32), shift)).astype(np.int16)
                frame = av.AudioFrame.from_ndarray(whole[None], format="s16", layout="mono")
                frame.sample_rate = rate
                output.mux(stream.encode(frame))
            output.mux(stream.encode(None))
    return result.getvalue()
