"""Files to names beside sherpa-onnx, which gets the same model file, and Resemblyzer. One core each."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from figures import Figure
from harness import EARMARK, Bench, duration, naming
from peers import SCRIPTS


def throughput(bench: Bench) -> Iterator[Figure]:
    for protocol in "books", "phone200":
        clips = bench.tests(protocol, bench.size(120, 4))
        galleries = {method: bench.gallery(method, protocol) for method in ("fusion", "builtin")}
        count, scale = len(galleries["fusion"].speakers()), 3600 / duration(clips)
        paths = [clip.source for clip in [clips[0], *clips]]
        theirs = {
            "sherpa-onnx": bench.peers.seconds(
                "sherpa-onnx", "sherpa_names.py", bench.peers.model(), _speakers(bench, count, 192), *paths
            ),
            "Resemblyzer": bench.peers.seconds(
                "resemblyzer", "resemblyzer_names.py", _speakers(bench, count, 256), *paths
            ),
        }
        for method, least in ("fusion", 3), ("builtin", 8):
            ours = bench.seconds(naming(galleries[method], clips), warm=False)
            for peer, seconds in theirs.items():
                target, note = least if peer == "sherpa-onnx" else None, f"{len(clips)} clips, {count} speakers"
                work = f"Files to names, {method}, {protocol}"
                yield Figure(work, scale * ours, "s an hour of audio", peer, scale * seconds, least=target, note=note)


def cold_start(bench: Bench) -> Iterator[Figure]:
    fusion, clip = bench.gallery("fusion"), bench.tests("phone200", 1)[0].source
    count = len(fusion.speakers())
    script = SCRIPTS / "sherpa_names.py", bench.peers.model(), _speakers(bench, count, 192), clip
    theirs, their_memory = bench.command(bench.peers.python("sherpa-onnx"), *script)
    for gallery, most in (fusion, 1.5), (bench.gallery("builtin"), None):
        ours, memory = bench.command(*EARMARK, "identify", gallery.path, clip)
        work, note = f"One clip from a cold process, {gallery.method}", f"{memory:.0f} MB beside {their_memory:.0f}"
        yield Figure(work, ours, "s", "sherpa-onnx", theirs, most=most, note=f"{count} speakers; {note}")
    yield Figure("earmark --help", bench.command(*EARMARK, "--help")[0], "s")


def _speakers(bench: Bench, count: int, length: int) -> Path:
    """A peer's gallery. A cosine takes as long to random vectors as to real ones."""
    path = bench.scratch / f"speakers-{length}.npy"
    np.save(path, np.random.default_rng(0).standard_normal((count, length), np.float32))
    return path
