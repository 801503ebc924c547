"""Open a network's graph, in 8 bits where that is right and in float otherwise."""

import logging
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from earmark.arrays import Array
from earmark.neural.cache import cache_folder, write_whole
from earmark.neural.runtime import Session, open_session
from earmark.neural.spec import ModelSpec

if TYPE_CHECKING:
    from onnx import ModelProto

log = logging.getLogger("earmark")

_VERSION = 5  # Raise this when quantisation changes, so that cached graphs are made again.
_DAY = 86_400  # seconds
_PROBE_AGREEMENT = 0.99  # Processors differ by rounding alone, unless their 8-bit arithmetic overflows.


def open_fastest(path: Path, spec: ModelSpec) -> tuple[Session, str]:
    """A session of the network at `path`, and its form: "8-bit" or "float".

    The 8-bit graph is made once and cached. A cache can move to another processor, in a shared home folder or an image,
    so the graph is checked each time that it is opened, and made again if it fails.
    """
    if session := _open_checked(quantised_path(spec), spec):
        return session, "8-bit"
    from earmark.neural import quantisation

    model = quantisation.load_extended(path)
    exact = open_session(model.SerializeToString())
    spec.embed(exact, _probe(spec))  # A model that cannot run should fail here, and not at the first clip.
    if quantisation.is_campplus(model):
        try:
            return _make_quantised(model, spec, exact), "8-bit"
        except Exception as error:  # Whatever went wrong, the float graph still gives right answers.
            log.warning("The neural model runs in float, which is slower, as it has no 8-bit form (%s).", error)
    return exact, "float"


def _make_quantised(model: "ModelProto", spec: ModelSpec, exact: Session) -> Session:
    """Make, test and cache the 8-bit graph.

    An attempt takes seconds, so if the model itself proves unsuitable, the next waits for a day. An accident, such as a
    full disk, is not remembered at all.
    """
    from earmark.neural import quantisation

    cached = quantised_path(spec)
    refusal = cached.with_suffix(".refused")
    if refusal.is_file() and 0 <= time.time() - refusal.stat().st_mtime < _DAY:
        raise ValueError(refusal.read_text("utf-8"))
    # This fails at once in a read-only cache, where quantising at each start would cost more than it saves.
    cached.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=cached.parent) as scratch:
        log.info("Preparing the neural model's 8-bit form, once.")
        try:
            graph = quantisation.quantise(model, spec, Path(scratch))
            session = open_session(graph.SerializeToString(), optimise=False)
            quantisation.require_agreement(session, exact, spec)
        except quantisation.UnsuitableError as error:
            write_whole(refusal, str(error).encode())
            raise
    graph.metadata_props.add(key="probe", value=spec.embed(session, _probe(spec)).tobytes().hex())
    write_whole(cached, graph.SerializeToString())
    return session


def quantised_path(spec: ModelSpec) -> Path:
    """Where a network's 8-bit graph is cached. The same graph serves every processor and version of the runtime."""
    return cache_folder() / f"int8-{spec.checksum[:16]}-{_VERSION}.onnx"


def _open_checked(path: Path, spec: ModelSpec) -> Session | None:
    """A session of a cached graph, if it gives here the embedding that it gave where it was made and tested."""
    if path.is_file():
        with suppress(Exception):  # ONNX Runtime's errors for a damaged file share no base class.
            session = open_session(path, optimise=False)
            expected = np.frombuffer(bytes.fromhex(session.get_modelmeta().custom_metadata_map["probe"]), np.float32)
            if spec.embed(session, _probe(spec)) @ expected >= _PROBE_AGREEMENT:
                return session
    return None


def _probe(spec: ModelSpec) -> Array:
    """Half a second of made-up frames, with ripples as deep as those of speech."""
    frame, frequency = np.ogrid[:50, : spec.bins]
    return np.asarray(4 * np.sin(frame / 5) + 3 * np.sin(frequency * (0.8 + frame / 200)), np.float32)
