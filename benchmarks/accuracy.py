"""Error rates on every protocol, in galleries of 1, 4 and all, beside plain cosine: the figures of docs/results.md.

Statistics and the peer's embeddings are cached, so after the first run a change to the back end takes seconds to try.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from peers import Peers
from protocols import NAMES, Enrolled, Protocol

from earmark.arrays import Array
from earmark.backend import FALSE_ACCEPT
from earmark.parallel import Pool
from earmark.recognition.method import Method
from earmark.recognition.settings import MethodSettings

GUESTS = 150  # the most guests' clips that each small gallery is tried on
GALLERIES = 60  # the most small galleries of each size
RESAMPLES = 200

System = Callable[[Array, Array], tuple[Array, Array, Array]]
"""From a gallery's speakers and some test clips, by number: each clip's best speaker, score, and if it is named."""


@dataclass(frozen=True)
class Trials:
    """For each decision: the clip's speaker and condition, whether they are a member, and what the system did."""

    speaker: Array
    condition: Array
    member: Array
    right: Array
    score: Array
    named: Array

    def where(self, rows: Array) -> "Trials":
        return Trials(*(values[rows] for values in vars(self).values()))

    def closed_set_error(self, weights: Array | None = None) -> float:
        return self._share(~self.right, self.member, weights)

    def strangers_named(self, weights: Array | None = None) -> float:
        return self._share(self.named, ~self.member, weights)

    def missed(self, weights: Array | None = None) -> float:
        return self._share(~(self.named & self.right), self.member, weights)

    def missed_in_hindsight(self, weights: Array | None = None) -> float:
        """At the threshold that names 1 % of these strangers' clips."""
        own = None if weights is None else weights[~self.member]
        threshold = np.quantile(self.score[~self.member], 1 - FALSE_ACCEPT, method="inverted_cdf", weights=own)
        return self._share(~((self.score > threshold) & self.right), self.member, weights)

    def resamples(self) -> Iterator[Array]:
        """Weights for the decisions. Speakers are resampled, because one person's clips fail together."""
        names, speakers = np.unique(self.speaker, return_inverse=True)
        rng = np.random.default_rng(0)
        return (rng.exponential(size=len(names))[speakers] for _ in range(RESAMPLES))

    @staticmethod
    def _share(events: Array, among: Array, weights: Array | None) -> float:
        return 100 * float(np.average(events[among], weights=None if weights is None else weights[among]))


def galleries(protocol: Protocol, size: int | str) -> Iterator[tuple[Array, Array]]:
    """Seeded galleries, as their speakers and the clips to try. In `languages`, all of these share a language.

    The size "all" is everyone. Where that leaves no strangers, the size "most" leaves a quarter of them out.
    """
    rng, everyone = np.random.default_rng(0), np.arange(len(protocol.speakers))
    if isinstance(size, str):
        yield everyone[(everyone % 4 > 0) | (size == "all")], np.arange(len(protocol.tests))
        return
    by_language = protocol.name == "languages"
    groups = np.array([name.rsplit("-", 1)[0] * by_language for name in protocol.speakers])
    test_groups = np.array([test.speaker.rsplit("-", 1)[0] * by_language for test in protocol.tests])
    households = []
    for group in np.unique(groups):
        members = rng.permutation(everyone[groups == group])
        households += [(group, members[n : n + size]) for n in range(0, max(1, len(members) - size + 1), size)]
    for group, members in households[:GALLERIES]:
        own = np.isin(protocol.owners, members)
        guests = rng.permutation(np.flatnonzero(~own & (test_groups == group)))[: GUESTS * min(size, 2)]
        yield members, np.concatenate([np.flatnonzero(own), guests])


def trials(protocol: Protocol, size: int | str, system: System) -> Trials:
    columns = []
    for members, tests in galleries(protocol, size):
        (best, score, named), owners = system(members, tests), protocol.owners[tests]
        labels = np.array([(protocol.tests[n].speaker, protocol.tests[n].condition) for n in tests]).T
        columns.append((*labels, np.isin(owners, members), best == owners, score, named))
    return Trials(*map(np.concatenate, zip(*columns, strict=True)))


def ours(enrolled: Enrolled) -> System:
    """A clip that is refused for too little speech is a miss."""

    def system(members: Array, tests: Array) -> tuple[Array, Array, Array]:
        recognizer, rows = enrolled.recognizer(members), []
        for speech, refused in ((enrolled.tests[n], enrolled.refused[n]) for n in tests):
            if speech is None:
                rows.append((-2, -1e9, False))
                continue
            decision = recognizer.decide(speech)
            score = -1e9 if refused else -np.log(decision.rates[decision.best] + 1e-300)
            rows.append((members[decision.best], score, not refused and decision.named(FALSE_ACCEPT) is not None))
        return tuple(map(np.array, zip(*rows, strict=True)))

    return system


def plain(cosines: Array) -> System:
    """It has no threshold of its own, so it is compared only in hindsight."""

    def system(members: Array, tests: Array) -> tuple[Array, Array, Array]:
        scores = cosines[np.ix_(tests, members)]
        return members[scores.argmax(1)], scores.max(1), np.zeros(len(tests), bool)

    return system


def interval(of: Trials, measure: Callable[[Array | None], float]) -> str:
    low, high = np.percentile([measure(weights) for weights in of.resamples()], [2.5, 97.5])
    return f"{measure(None):.1f} ({low:.1f} to {high:.1f})"


def report(protocol: Protocol, method: str, system: System, peer: System) -> None:
    """Each figure is in %, with its 95 % interval."""
    everyone, theirs = (trials(protocol, "all", each) for each in (system, peer))
    conditions = [] if protocol.name == "languages" else list(dict.fromkeys(everyone.condition))
    print(f"{protocol.name}, {method}: closed-set error {interval(everyone, everyone.closed_set_error)}", end="")
    print(f" = {everyone.closed_set_error():.2f}; plain cosine {theirs.closed_set_error():.2f}")
    for condition in conditions:
        errors = [each.where(each.condition == condition).closed_set_error() for each in (everyone, theirs)]
        print(f"    {condition}: {errors[0]:.1f}; plain cosine {errors[1]:.1f}")
    for size in 1, 4, "most" if everyone.member.all() else "all":
        both = (everyone, theirs) if size == "all" else [trials(protocol, size, each) for each in (system, peer)]
        print(f"  gallery of {size}: {open_set(*both)}")
        for condition in conditions:
            print(f"    {condition}: {open_set(*(each.where(each.condition == condition) for each in both))}")


def open_set(own: Trials, peer: Trials) -> str:
    difference = interval(own, lambda weights: own.missed_in_hindsight(weights) - peer.missed_in_hindsight(weights))
    return (
        f"named {interval(own, own.strangers_named)}, missed {interval(own, own.missed)}; at 1 % in hindsight "
        f"{own.missed_in_hindsight():.1f}, plain cosine {peer.missed_in_hindsight():.1f}, difference {difference}"
    )


def options(description: str) -> argparse.ArgumentParser:
    home = Path.home() / ".cache/earmark-dev"
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("protocols", type=Path, help="the folder of the protocols as WAV files")
    parser.add_argument("names", nargs="*", default=NAMES, help="default: all")
    parser.add_argument("--cache", type=Path, default=home / "accuracy", help="default: %(default)s")
    parser.add_argument("--peers", type=Path, default=home / "peers", help="where the peers are installed")
    parser.add_argument("--sample", action="store_true", help="a seeded part of each protocol, for a slow processor")
    parser.add_argument("--jobs", type=int)
    return parser


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--method", nargs="+", default=["fusion", "builtin"], choices=["fusion", "neural", "builtin"])
    chosen = parser.parse_intermixed_args()
    fusion, peers = Method.build(MethodSettings("fusion")), Peers(chosen.peers)
    for name in chosen.names:
        protocol = Protocol(chosen.protocols / name, chosen.cache, chosen.sample)
        peer = plain(protocol.plain_cosines(peers))
        enrolled = protocol.enrolled(fusion, Pool(chosen.jobs))
        for method in chosen.method:
            report(protocol, method, ours(replace(enrolled, method=Method.build(MethodSettings(method)))), peer)


if __name__ == "__main__":
    main()
