"""Names speakers with Resemblyzer: SPEAKERS.npy CLIP...

Prints the seconds for all clips but the first, which warms up.
"""

import sys
import time

import numpy as np
import torch
from resemblyzer import VoiceEncoder, preprocess_wav

torch.set_num_threads(1)
speakers, first, *others = sys.argv[1:]
encoder, speakers = VoiceEncoder("cpu", verbose=False), np.load(speakers)


def name(path):
    return (speakers @ encoder.embed_utterance(preprocess_wav(path))).argmax()


name(first)
start = time.perf_counter()
for path in others:
    name(path)
print(time.perf_counter() - start)
