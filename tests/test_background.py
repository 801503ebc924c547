"""Background files of each format."""

from pathlib import Path

import numpy as np
import pytest

from earmark import Gallery
from earmark.arrays import unpack
from earmark.features import Band
from earmark.recognition.background import Background, shipped

FORMAT_1 = Path(__file__).parent / "fixtures" / "background-v1.npz"


def test_a_background_of_format_1_keeps_what_it_learnt():
    stored, background = unpack(FORMAT_1.read_bytes()), Background.read(FORMAT_1)
    assert stored["version"] == 1
    for band, parameters in zip(Band, background.bands, strict=True):
        name = band.name.lower()
        np.testing.assert_array_equal(parameters.ubm.means, stored[f"{name}.mixture.means"])
        np.testing.assert_array_equal(parameters.isv.basis, stored[f"{name}.channels"])
        np.testing.assert_array_equal(parameters.within, stored[f"{name}.metric.within"])
        assert parameters.backends.keys() == {"builtin", "neural", "fusion"}
        assert (
            np.corrcoef(parameters.backends["builtin"].weights["gmm"], stored[f"{name}.weights.builtin"][:-1]).min()
            > 0.999
        )


@pytest.mark.parametrize("method", ["builtin", "fusion"])
def test_a_background_of_format_1_serves_a_gallery(demo, model, tmp_path, method):
    gallery = Gallery(tmp_path / "g.db", method, background=FORMAT_1, jobs=1)
    gallery.enroll("John", [demo / "enroll/John/1.opus", demo / "enroll/John/2.opus"])
    assert [gallery.identify(demo / f"test/{voice}.opus").speaker for voice in ("John", "Cori")] == ["John", None]


def test_the_shipped_background_is_written_as_it_is_read():
    again = unpack(Background.of(shipped().bands, shipped().probe).data)
    np.testing.assert_equal(again, unpack(shipped().data))
