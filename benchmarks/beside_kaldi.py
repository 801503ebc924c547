"""Mixtures and cepstra beside Kaldi, scikit-learn and librosa, on one core and the same frames and models."""

import re
import struct
import subprocess
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from figures import Figure
from harness import Bench, duration, naming, once

from earmark.features import ENERGY_FRONT_END, FilterBank, Mfcc
from earmark.gaussian import Mixture, em
from earmark.gaussian.adapted import select
from earmark.methods.ubm import adapted_means

CLIP = 400  # frames
KALDI_MFCC = "compute-mfcc-feats", "--dither=0", "--cepstral-lifter=0"


def em_pass(bench: Bench) -> Iterator[Figure]:
    from sklearn.mixture import GaussianMixture

    mixture, frames = background(bench), phone_frames(bench)
    work = f"EM pass, {mixture.size} × {frames.shape[1]}"
    ours = bench.seconds(lambda: em.maximise(em.accumulate(mixture, frames), 1e-3), 5) / len(frames)

    model, archive = _model(bench.scratch / "background.gmm", mixture), _archive(bench, frames)
    accumulate = "gmm-global-acc-stats", model, archive, bench.scratch / "statistics"
    likelihood = float(re.search(r"per frame = (\S+)", _kaldi(bench, *accumulate).stderr)[1])
    np.testing.assert_allclose(em.accumulate(mixture, frames).log_likelihood / len(frames), likelihood, rtol=1e-3)
    theirs = bench.seconds(lambda: _kaldi(bench, *accumulate), 1, warm=False) / len(frames)
    note = f"{len(frames):,} frames; the same likelihood"
    yield Figure(work, 1e6 * ours, "µs a frame", "Kaldi", 1e6 * theirs, least=15, note=note)

    # Its `fit` would add an initialisation and a second E step.
    peer, some = GaussianMixture(mixture.size, covariance_type="diag"), frames[: len(frames) // 10]
    parameters = mixture.weights, mixture.means, mixture.variances**-0.5
    peer.weights_, peer.means_, peer.precisions_cholesky_ = (array.astype(np.float32) for array in parameters)
    theirs = bench.seconds(lambda: peer._m_step(some, peer._e_step(some)[1]), 1) / len(some)
    yield Figure(work, 1e6 * ours, "µs a frame", "scikit-learn", 1e6 * theirs, note=f"on {len(some):,} of them")


def scoring(bench: Bench) -> Iterator[Figure]:
    speakers, frames = _dsw(bench).recognizer().classifier.classifier.speakers, phone_frames(bench)[: 100 * CLIP]
    clips = np.split(frames, len(frames) // CLIP)

    def scores() -> np.ndarray:
        return np.vstack([speakers.ratios(select(speakers.background, clip)) for clip in clips]) / CLIP

    ours, models = bench.seconds(scores, 5), _models(bench)
    seconds, theirs = _kaldi_scores(bench, models, _archive(bench, frames))
    apart = (theirs - scores()).std(1).mean()  # ours are relative to the background, which shifts a clip's scores alike
    note = f"less Kaldi's start-ups; scores {apart:.4f} apart, where speakers are {theirs.std(1).mean():.2f}"
    work, scale = f"Score {speakers.count} speakers, best 5", 1e6 / len(frames)
    yield Figure(work, scale * ours, "µs a frame", "Kaldi", scale * seconds, least=100, note=note)


def mfcc(bench: Bench) -> Iterator[Figure]:
    clips = [clip for clip in bench.tests("books", bench.size(1000, 20)) if clip.condition == "clean"]
    sounds, ours = [clip.read().samples for clip in clips], Mfcc(FilterBank(16000, 23, 8000))
    scale, unit = 3600 / duration(clips), "s an hour of audio"
    np.savez(bench.scratch / "sounds.npz", *sounds)
    seconds = bench.seconds(lambda: [ours(samples) for samples in sounds])
    theirs = bench.peers.seconds("librosa", "librosa_mfcc.py", bench.scratch / "sounds.npz")
    yield Figure("MFCC, 16 kHz, from memory", scale * seconds, unit, "librosa", scale * theirs, least=2)

    files = _files(bench, [clip.source for clip in clips])
    seconds = bench.seconds(lambda: [ours(clip.read().samples) for clip in clips])
    theirs = bench.seconds(lambda: _kaldi(bench, *KALDI_MFCC, files, f"ark:{bench.scratch / 'mfcc.ark'}"))
    yield Figure("MFCC, 16 kHz, from files", scale * seconds, unit, "Kaldi", scale * theirs, least=2)


def dsw_files(bench: Bench) -> Iterator[Figure]:
    gallery, clips = _dsw(bench), bench.tests("phone200", bench.size(150, 10))
    ours = bench.seconds(naming(gallery, clips), warm=False)
    files, archive = _files(bench, [clip.source for clip in clips]), f"ark:{bench.scratch / 'mfcc.ark'}"
    front_end = *KALDI_MFCC, "--sample-frequency=8000", "--frame-length=20", files, archive
    theirs = bench.seconds(lambda: _kaldi(bench, *front_end), 1)
    # Kaldi reads samples as 16-bit integers, which raises the log energy.
    theirs += _kaldi_scores(bench, _models(bench, energy=2 * np.log(32768)), archive)[0]
    work, scale = f"Files to names, dsw, {len(gallery.speakers())} speakers", 3600 / duration(clips)
    note = "less Kaldi's start-ups; earmark also tests for a stranger"
    yield Figure(work, scale * ours, "s an hour of audio", "Kaldi", scale * theirs, least=8, note=note)


def background(bench: Bench) -> Mixture:
    return _dsw(bench).recognizer().classifier.classifier.background


@cache
def phone_frames(bench: Bench) -> np.ndarray:
    cepstra, count = Mfcc(FilterBank(8000, 23, 4000, milliseconds=20)), bench.size(900, 10) * CLIP
    frames = np.concatenate([cepstra(clip.read().samples) for clip in bench.tests("phone200", count // 250)])
    return frames[: min(count, len(frames) // CLIP * CLIP)]


def _dsw(bench: Bench):
    return bench.gallery("dsw", preset="suh-kim")


def _kaldi(bench: Bench, program: str, *arguments: object) -> subprocess.CompletedProcess:
    command = [bench.peers.kaldi() / program, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True)


def _kaldi_scores(bench: Bench, models: Sequence[Path], archive: str) -> tuple[float, np.ndarray]:
    """The seconds to score every speaker, less those that the programs take for one frame, and scores [clips, S]."""
    selection, scores = f"ark:{bench.scratch / 'selection.ark'}", []

    def score(features: str) -> None:
        _kaldi(bench, "gmm-gselect", "--n=5", models[0], features, selection)
        options = "gmm-global-get-frame-likes", "--average=true", f"--gselect={selection}"
        scores[:] = [_kaldi(bench, *options, model, features, "ark,t:-").stdout.split()[1::2] for model in models[1:]]

    one_frame = _archive(bench, phone_frames(bench)[:1], "one.ark")
    start_ups = once(lambda: score(one_frame))
    return once(lambda: score(archive)) - start_ups, np.array(scores, float).T


def _models(bench: Bench, energy: float = 0.0) -> list[Path]:
    """The gallery's background, and then its speakers, in Kaldi's format."""
    shared, recognizer = background(bench), _dsw(bench).recognizer()
    frames = {name: [] for name in recognizer.names}
    for clip in bench.enrolment("phone200", len(frames), 2):
        frames[clip.speaker] += map(recognizer.classifier.settings.frames, ENERGY_FRONT_END.clips(clip.blocks()))
    means = [shared.means, *(adapted_means(shared, np.concatenate(own)) for own in frames.values())]
    shift = np.eye(shared.means.shape[1])[0] * energy
    return [
        _model(bench.scratch / f"{n}.gmm", Mixture(shared.weights, own + shift, shared.variances))
        for n, own in enumerate(means)
    ]


def _binary(array: np.ndarray) -> bytes:
    sizes = b"".join(struct.pack("<bi", 4, size) for size in array.shape)
    return (b"FV " if array.ndim == 1 else b"FM ") + sizes + array.astype("<f4").tobytes()


def _model(path: Path, mixture: Mixture) -> Path:
    parts = {
        b"<WEIGHTS> ": mixture.weights,
        b"<MEANS_INVVARS> ": mixture.means / mixture.variances,
        b"<INV_VARS> ": 1 / mixture.variances,
    }
    path.write_bytes(b"\0B<DiagGMM> %s</DiagGMM> " % b"".join(tag + _binary(array) for tag, array in parts.items()))
    return path


def _archive(bench: Bench, frames: np.ndarray, name: str = "frames.ark") -> str:
    entries = (b"%07d \0B%s" % (n, _binary(frames[n : n + CLIP])) for n in range(0, len(frames), CLIP))
    (bench.scratch / name).write_bytes(b"".join(entries))
    return f"ark:{bench.scratch / name}"


def _files(bench: Bench, paths: Sequence[Path]) -> str:
    (bench.scratch / "wav.scp").write_text("".join(f"{n:07d} {path}\n" for n, path in enumerate(paths)))
    return f"scp:{bench.scratch / 'wav.scp'}"
