"""The contract that every method keeps, seen through a gallery."""

import numpy as np
import pytest

from earmark import Gallery, GalleryError, NoSpeechError
from earmark.methods import METHODS


def keeps_the_contract(path, method, demo, **options):
    gallery = Gallery(path, method, jobs=1, **options)
    watcher = Gallery(path, jobs=1)  # stands for another process

    def ranking(voice):
        match = watcher.identify(demo / f"test/{voice}.opus", closed_set=True)
        scores, chances = zip(*((c.score, c.probability) for c in match.candidates), strict=True)
        assert np.isfinite(scores).all()
        assert list(scores) == sorted(scores, reverse=True)
        assert min(chances) >= 0
        assert sum(chances) <= 1.001
        assert (match.speaker, match.probability) == (match.candidates[0].speaker, chances[0])
        return [candidate.speaker for candidate in match.candidates]

    gallery.enroll("John", demo / "enroll/John/1.opus")
    assert watcher.method == method
    assert ranking("John") == ["John"]
    assert watcher.identify(demo / "enroll/John/1.opus").speaker == "John"
    assert watcher.identify(demo / "test/Cori.opus").speaker is None
    assert watcher.verify("John", demo / "enroll/John/1.opus")
    assert not watcher.verify("John", demo / "test/Cori.opus")
    with pytest.raises(NoSpeechError):
        watcher.identify((np.zeros(16000), 16000))

    gallery.enroll("Cori", [demo / "enroll/Cori/1.opus", demo / "enroll/Cori/2.opus"])
    assert ranking("Cori") == ["Cori", "John"]
    assert ranking("John") == ["John", "Cori"]

    gallery.remove("John")
    assert ranking("John") == ["Cori"]
    gallery.remove("Cori")
    assert watcher.check() == []
    with pytest.raises(GalleryError, match="nobody is enrolled"):
        ranking("Cori")


@pytest.mark.parametrize("method", [method for method in METHODS if method not in ("neural", "fusion")])
def test_methods_that_need_no_download(method, demo, tmp_path):
    keeps_the_contract(tmp_path / "voices.db", method, demo)


@pytest.mark.parametrize("method", ["neural", "fusion"])
def test_methods_with_the_neural_model(method, demo, tmp_path, model):
    keeps_the_contract(tmp_path / "voices.db", method, demo)


@pytest.mark.parametrize(("preset", "method"), [("suh-kim", "dsw-plus"), ("wang-fan", "hmm-mce")])
def test_the_papers_presets(preset, method, demo, tmp_path):
    keeps_the_contract(tmp_path / "voices.db", method, demo, preset=preset, components=8, classes=4)
