"""What each stage of `fusion` is worth: the errors on every protocol with one stage taken out at a time.

Each cell is the closed-set error with everyone enrolled, and the clips missed in households of four at the threshold
that names 1 % of guests in hindsight. The stages of the front end need all audio analysed again, so they are slow.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from accuracy import options, ours, plain, trials
from peers import Peers
from protocols import Enrolled, Protocol

from earmark.arrays import Array
from earmark.backend import backend
from earmark.features import FrontEnd
from earmark.features.vad import VoiceActivity, energy_vad, neural_vad
from earmark.neural import Network, open_session
from earmark.neural.quantisation import load_extended
from earmark.parallel import Pool
from earmark.recognition.method import Method
from earmark.recognition.settings import MethodSettings


def changed(method: Method, name: str, **fields: object) -> Method:
    """The method with other fields in one of its subsystems."""
    bands = (tuple(replace(s, **fields) if s.name == name else s for s in band) for band in method.subsystems)
    return replace(method, subsystems=tuple(bands))


def without_wccn(enrolled: Enrolled) -> Enrolled:
    identity = np.eye(enrolled.method.network.spec.size, dtype=np.float32)
    return replace(enrolled, method=changed(enrolled.method, "embedding", whitening=identity), adapting=False)


def without_noisy_copies(enrolled: Enrolled) -> Enrolled:
    return replace(enrolled, speakers=[(own, copies[copies.noisiness < 0.5]) for own, copies in enrolled.speakers])


def with_backends(change: Callable[[backend.Backend], backend.Backend], enrolled: Enrolled) -> Enrolled:
    return replace(enrolled, method=replace(enrolled.method, backends=tuple(map(change, enrolled.method.backends))))


def equal_class_weights(own: backend.Backend) -> backend.Backend:
    return replace(own, weights={**own.weights, "gmm": np.full_like(own.weights["gmm"], own.weights["gmm"].mean())})


def one_threshold(own: backend.Backend) -> backend.Backend:
    constant = np.eye(len(own.calibration.threshold))[0]
    return replace(own, calibration=replace(own.calibration, threshold=4 * constant, scale=constant))


BACK_END: dict[str, Callable[[Enrolled], Enrolled]] = {
    "nothing": lambda enrolled: enrolled,
    "the GMM": lambda enrolled: replace(enrolled, method=Method.build(MethodSettings("neural"))),
    "class weights": partial(with_backends, equal_class_weights),
    "noisy copies": without_noisy_copies,
    "gallery adaptation": lambda enrolled: replace(enrolled, adapting=False),
    "WCCN and adaptation": without_wccn,
    "quality measures": partial(with_backends, one_threshold),
}


def without_pauses(power: Array) -> VoiceActivity:
    return replace(activity := neural_vad(power), context=activity.speech)


def without_level(power: Array) -> VoiceActivity:
    return replace(neural_vad(power), level=30.0)


def in_float(method: Method) -> Method:
    network = Network(method.network.path)
    network._session = open_session(load_extended(network.path).SerializeToString())
    return changed(method, "embedding", network=network)


def without_extension(method: Method) -> Method:
    network = Network(method.network.path)
    network.extension = {}
    return changed(method, "embedding", network=network)


FRONT_END: dict[str, Callable[[Method], Method]] = {
    "short pauses": lambda method: replace(method, front_end=FrontEnd(without_pauses)),
    "the neural VAD": lambda method: replace(method, front_end=FrontEnd(energy_vad)),
    "level normalisation": lambda method: replace(method, front_end=FrontEnd(without_level)),
    "bandwidth extension": without_extension,
    "8-bit arithmetic": in_float,
}


def variant(stage: str, method: str, protocol: Protocol, pool: Pool) -> Enrolled:
    fusion = Method.build(MethodSettings("fusion"))
    if stage in FRONT_END:
        return protocol.enrolled(FRONT_END[stage](fusion), pool, stage)
    return BACK_END[stage](replace(protocol.enrolled(fusion, pool), method=Method.build(MethodSettings(method))))


def cell(protocol: Protocol, system: Callable) -> str:
    everyone, households = trials(protocol, "all", system), trials(protocol, 4, system)
    return f"{everyone.closed_set_error():.1f}, {households.missed_in_hindsight():.1f}"


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--stage", nargs="+", choices=[*BACK_END, *FRONT_END], default=[*BACK_END, *FRONT_END])
    parser.add_argument("--method", choices=["fusion", "builtin"], default="fusion", help="for stages of the back end")
    chosen = parser.parse_intermixed_args()
    protocols = [Protocol(chosen.protocols / name, chosen.cache, chosen.sample) for name in chosen.names]
    print("| Without", *chosen.names, sep=" | ", end=" |\n")
    print(
        "| all: plain cosine",
        *(cell(p, plain(p.plain_cosines(Peers(chosen.peers)))) for p in protocols),
        sep=" | ",
        end=" |\n",
    )
    for stage in chosen.stage:
        cells = [cell(each, ours(variant(stage, chosen.method, each, Pool(chosen.jobs)))) for each in protocols]
        print(f"| {stage}", *cells, sep=" | ", end=" |\n", flush=True)


if __name__ == "__main__":
    main()
