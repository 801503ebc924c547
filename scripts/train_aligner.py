"""Train the Mandarin aligner on transcribed speech, by default replacing the one that ships.

    python scripts/train_aligner.py ../shared/data/background/all.csv

SOURCE is a CSV list or Kaldi directory with transcripts in characters or pinyin. Recordings without one,
with digits or foreign words in it, or over 45 s long are left out. Nothing is random.
"""

import argparse
from pathlib import Path

import numpy as np

from earmark.corpus import recordings
from earmark.hmm.aligner import SHIPPED
from earmark.hmm.flat_start import train, utterance
from earmark.parallel import Pool

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="+", metavar="SOURCE")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    pool = Pool(options.jobs)
    utterances = [found for found in pool.map(utterance, recordings(options.sources)) if found]
    arrays = train(utterances, pool)
    np.savez_compressed(options.out, **arrays)
    print(
        f"{options.out}: {arrays['sizes'].sum()} components from {len(utterances)} recordings "
        f"({sum(u.female for u in utterances)} in the female set)"
    )
