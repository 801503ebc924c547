"""What only real voices can show, on enrolment and background lists."""

from collections import defaultdict

import numpy as np
import pytest

from earmark import Gallery, UsageError
from earmark.audio.augment import Room, telephone
from earmark.corpus import Recording, recordings
from earmark.features import FRONT_END
from earmark.methods.classifier import Settings
from earmark.methods.dsw import DswPlus
from earmark.parallel import Pool
from earmark.recognition import rescorer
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
    guests = gallery.identify_all([there(own[0]) for own in readers[5:45]])
    assert sum(match.speaker is not None for match in guests) <= 2


def test_a_growing_gallery_refines_itself_and_serves_newcomers_at_once(shared, tmp_path):
    people = by_speaker(shared / "phone200" / "enroll.csv")[:23]
    gallery = Gallery(tmp_path / "g.db", "builtin", jobs=1)
    gallery.enroll_all([recording for own in people[:19] for recording in own[1:]])
    assert gallery.recognizer().rescorer is None
    for own in people[19:]:
        gallery.enroll_all(own[1:])
    gallery.remove(people[0][0].speaker)
    gallery.enroll_all(people[0][1:])
    recognizer = gallery.recognizer()
    assert recognizer.rescorer
    assert recognizer.scorers[1].backend.threshold_offset != 0
    named = [match.speaker for match in gallery.identify_all([own[0] for own in people], closed_set=True)]
    for own in people[0], people[1], people[-1]:  # added again, there at the last training, and added since
        bonuses = recognizer.rescorer.bonuses(FRONT_END.clip(own[1].read()), 0, np.zeros(len(people)))
        assert recognizer.names[bonuses.argmax()] == own[0].speaker
    frames = Settings(rescorer._FRONT_ENDS[True]).frames(FRONT_END.clip(people[0][0].read()))
    arrays = recognizer.rescorer._arrays
    expected = DswPlus(arrays).scores(frames)[np.argsort(arrays["ids"])]
    assert recognizer.rescorer.scores(frames, np.arange(len(people))) == pytest.approx(expected, abs=0.03)
    assert sum(name == own[0].speaker for name, own in zip(named, people, strict=True)) >= 21


def test_a_background_trained_on_few_voices_serves_a_gallery(shared, readers, tmp_path):
    people = [own[:3] for own in by_speaker(shared / "background" / "all.csv") if own[0].speaker[0] == "p"]
    with pytest.raises(UsageError, match="32 speakers"):
        train_background([recording for own in people[:10] for recording in own], Pool(1))
    background = train_background([recording for own in people[:32] for recording in own], Pool(1))
    (tmp_path / "own.npz").write_bytes(background.data)
    gallery = Gallery(tmp_path / "g.db", background=tmp_path / "own.npz", jobs=1)
    gallery.enroll_all([recording for own in readers[:6] for recording in own[1:]])
    matches = gallery.identify_all([own[0] for own in readers[:6]], closed_set=True)
    assert gallery.method == "builtin"
    assert [match.speaker for match in matches] == [own[0].speaker for own in readers[:6]]


@pytest.mark.parametrize("method", ["builtin", "fusion"])
def test_check_names_two_strays_and_advises_no_merge(shared, model, tmp_path, method):
    first, second = ([shared / f"books/{name}/0{n}.opus" for n in range(6)] for name in ("b1272", "b1255"))
    gallery = Gallery(tmp_path / "g.db", method, jobs=1)
    gallery.enroll("First", first[:4])
    gallery.enroll("Second", second[:3] + first[4:])
    strays = [stored.id for stored in gallery.recordings("Second")[3:]]
    assert [(f.kind, f.recording) for f in gallery.check()] == [("mislabelled", stray) for stray in strays]
