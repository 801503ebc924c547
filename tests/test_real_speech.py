"""What only real voices can show, on enrolment and background lists."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from small_network import SIZE, write_small_network

from earmark import Gallery, ModelError, UsageError
from earmark.audio.augment import Room, telephone
from earmark.backend.backend import NO_CORRECTION
from earmark.corpus import Recording, recordings
from earmark.features import FRONT_END, Band
from earmark.parallel import Pool
from earmark.recognition.background import shipped
from earmark.recognition.method import Method
from earmark.recognition.settings import MethodSettings
from earmark.recognition.trainer import train_recognizer
from earmark.training import train_background


def by_speaker(path):
    found = defaultdict(list)
    for recording in recordings([path]):
        found[recording.speaker].append(recording)
    return list(found.values())


@pytest.fixture(scope="module")
def readers(shared):
    return [own for own in by_speaker(shared / "books" / "enroll.csv") if len(own) >= 3]


@pytest.mark.parametrize("method", ["builtin", "fusion"])
@pytest.mark.parametrize("place", ["room", "line"])
def test_a_guest_in_the_same_room_stays_unknown(readers, model, tmp_path, method, place):
    rng = np.random.default_rng(1)
    room = Room.random(np.random.default_rng(1000))

    def there(recording):
        sound = room(recording.read(), rng) if place == "room" else telephone(recording.read())
        return Recording((sound.samples, sound.rate), recording.speaker)

    gallery = Gallery(tmp_path / "g.db", method, jobs=1)
    gallery.enroll_all([there(recording) for own in readers[:5] for recording in own[1:]])
    own = list(gallery.identify_all([there(own[0]) for own in readers[:5]]))
    assert [match.candidates[0].speaker for match in own] == [own[0].speaker for own in readers[:5]]
    assert sum(match.speaker is not None for match in own) >= (4 if method == "fusion" else 2)
    guests = gallery.identify_all([there(own[0]) for own in readers[5:45]])
    assert sum(match.speaker is not None for match in guests) <= 2


def test_a_growing_gallery_refines_itself_and_serves_newcomers_at_once(shared, tmp_path):
    people = by_speaker(shared / "phone200" / "enroll.csv")[:23]
    gallery = Gallery(tmp_path / "g.db", "builtin", jobs=1)
    gallery.enroll_all([recording for own in people[:19] for recording in own[1:]])
    assert (gallery.recognizer().scorers[Band.WIDE].backend.identifying == NO_CORRECTION).all()
    for own in people[19:]:
        gallery.enroll_all(own[1:])
    gallery.remove(people[0][0].speaker)
    gallery.enroll_all(people[0][1:])
    assert (gallery.recognizer().scorers[Band.WIDE].backend.identifying != NO_CORRECTION).all()
    at_once = Gallery(tmp_path / "at-once.db", "builtin", jobs=1)
    at_once.enroll_all([recording for own in people for recording in own[1:]])
    speakers = np.array([own[0].speaker for own in people])

    def right(gallery, clip):
        matches = gallery.identify_all([own[clip] for own in people], closed_set=True)
        return (speakers == [match.speaker for match in matches]).sum()

    assert right(gallery, 1) == len(people)
    assert right(gallery, 0) >= right(at_once, 0) - 1 > len(people) / 2


def test_another_network_is_calibrated_and_serves_a_gallery(shared, readers, cli, tmp_path):
    people = [own[:3] for own in by_speaker(shared / "background" / "all.csv") if own[0].speaker[0] == "m"]
    people = [own for own in people if len(own) == 3][:24]
    with pytest.raises(UsageError, match="24 speakers"):
        train_background([recording for own in people[:10] for recording in own], Pool(1))
    rows = "".join(f"{recording.source},{recording.speaker},3\n" for own in people for recording in own)
    (tmp_path / "speech.csv").write_text(f"path,speaker,end\n{rows}")
    network, own = write_small_network(tmp_path / "small.onnx", sample_rate=8000), tmp_path / "own.npz"
    with pytest.raises(ModelError, match="earmark background"):
        Gallery(tmp_path / "g.db", model=network)
    options = "--rooms", shared / "rooms" / "train", "--model", network, "--jobs", 1
    assert cli("background", tmp_path / "speech.csv", "--out", own, *options).status == 0
    gallery = Gallery(tmp_path / "g.db", background=own, model=network, jobs=1)
    gallery.enroll_all([recording for own in readers[:4] for recording in own[1:]])
    assert gallery.method == "fusion"
    assert gallery.recognizer().scorers[Band.WIDE].models["embedding"].shape == (4, 2, SIZE)
    matches = gallery.identify_all([own[0] for own in readers[:4]], closed_set=True)
    assert [match.speaker for match in matches] == [own[0].speaker for own in readers[:4]]
    # The same weights in a file with another checksum pass the probe, but make their own models.
    copy = write_small_network(tmp_path / "copy.onnx", sample_rate=8000, comment="another file")
    assert Gallery(gallery.path, model=copy).recognizer().method.fingerprint != gallery.recognizer().method.fingerprint


def test_the_shipped_background_matches_the_front_end(readers):
    """The offsets of unheard speech average near zero only if its frames are made as the background's were."""
    method = Method.build(MethodSettings("builtin"))
    sounds = [own[0].read() for own in readers[:25]]
    for band, heard in (Band.WIDE, sounds), (Band.NARROW, map(telephone, sounds)):
        statistics = method.extract(map(FRONT_END.clip, heard)).in_band(band)
        (total,) = statistics.total().records["gmm"]
        occupancy = total["counts"] / total["counts"].sum()
        assert len(statistics) >= 20
        assert np.sqrt(occupancy @ np.square(total["offsets"] / (total["counts"][:, None] + 1)).mean(1)) < 0.3
        assert np.minimum(occupancy, shipped().bands[band].ubm.weights).sum() > 0.55


def test_a_caller_is_recognised_in_person_and_costs_others_no_second_pass(readers, model):
    caller, *others = readers[:4]
    calls = [Recording((telephone(r.read()).samples, 8000), r.speaker) for r in caller[1:3]]
    enrolment = calls + [replace(own[1], end=5) for own in others]
    recognizer = train_recognizer(Method.build(MethodSettings("fusion")), enrolment, Pool(1))
    speech = [recognizer.extract(FRONT_END.clip(replace(own[0], end=4).read())) for own in readers[:4]]
    assert [recognizer.decide(each).named(0.01) for each in speech] == [0, 1, 2, 3]
    assert [len(each.bands) for each in speech] == [2, 1, 1, 1]


@pytest.mark.parametrize("method", ["builtin", "fusion"])
def test_check_names_two_strays_and_advises_no_merge(shared, model, tmp_path, method):
    first, second = ([shared / f"books/{name}/0{n}.opus" for n in range(6)] for name in ("b1272", "b1255"))
    gallery = Gallery(tmp_path / "g.db", method, jobs=1)
    gallery.enroll("First", first[:4])
    gallery.enroll("Second", second[:3] + first[4:])
    strays = [stored.id for stored in gallery.recordings("Second")[3:]]
    assert [(f.kind, f.recording) for f in gallery.check()] == [("mislabelled", stray) for stray in strays]
