"""Whether a paper's method could tell strangers by its own scores as well as `builtin` does for it.

Thirty speakers of `books` are enrolled. The method's best score is T-normed by the other speakers' (Auckenthaler et
al., 2000), and each rule gets the threshold that names 1 % of strangers' clips in hindsight.
"""

from dataclasses import replace

import numpy as np
from accuracy import Trials, interval, options
from protocols import Protocol

from earmark.errors import NoSpeechError
from earmark.methods import CLASSIFIERS
from earmark.parallel import Pool
from earmark.recognition.method import Method
from earmark.recognition.recognizer import Recognizer
from earmark.recognition.settings import MethodSettings
from earmark.recognition.trainer import Trainer

MEMBERS = 30


def both_rules(protocol: Protocol, recognizer: Recognizer) -> tuple[Trials, Trials]:
    rows = []
    for test in protocol.tests[::2]:
        try:
            first, *rest = (w.statistics for w in recognizer.windows(recognizer.front_end.clips(test.blocks())))
        except NoSpeechError:
            continue
        decision = recognizer.decide(sum(rest, first))
        others = np.delete(decision.scores, decision.best)
        own = (decision.scores[decision.best] - others.mean()) / others.std()
        facts = test.speaker, test.condition, test.speaker in recognizer.names
        rows.append(
            (*facts, recognizer.names[decision.best] == test.speaker, own, -np.log(decision.rates[decision.best]))
        )
    *facts, own, builtin = map(np.array, zip(*rows, strict=True))
    return Trials(*facts, own, own > np.inf), Trials(*facts, builtin, own > np.inf)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--method", nargs="+", choices=CLASSIFIERS, default=list(CLASSIFIERS))
    chosen = parser.parse_intermixed_args()
    protocol = Protocol(chosen.protocols / "books", chosen.cache, chosen.sample)
    numbered = {n: dict(enumerate(own, 1000 * n)) for n, own in enumerate(protocol.enrolment[:MEMBERS])}
    trainer = Trainer(Method.build(MethodSettings("builtin")), numbered, pool=Pool(chosen.jobs))
    trainer.rebuild()
    print("| Method | Missed by its own scores | by builtin's | Difference |")
    for method in chosen.method:
        (trainer := replace(trainer, method=Method.build(MethodSettings(method)))).update()
        own, builtin = both_rules(protocol, trainer.recognizer(dict(enumerate(protocol.speakers[:MEMBERS]))))
        difference = interval(own, lambda w, a=own, b=builtin: a.missed_in_hindsight(w) - b.missed_in_hindsight(w))
        print(
            f"| `{method}` | {own.missed_in_hindsight():.0f} | {builtin.missed_in_hindsight():.0f} | {difference} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
