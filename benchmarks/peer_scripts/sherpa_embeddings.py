"""sherpa-onnx's embedding of each whole clip: MODEL PATHS.txt OUT.npy

Prints the seconds of processor time that it took.
"""

import sys
import time
from pathlib import Path

import numpy as np
import sherpa_onnx
import soundfile

model, paths, out = sys.argv[1:]
extractor = sherpa_onnx.SpeakerEmbeddingExtractor(sherpa_onnx.SpeakerEmbeddingExtractorConfig(model, num_threads=1))


def embedding(path):
    samples, rate = soundfile.read(path, dtype="float32")
    stream = extractor.create_stream()
    stream.accept_waveform(rate, samples)
    stream.input_finished()
    return extractor.compute(stream)


np.save(out, np.array([embedding(path) for path in Path(paths).read_text("utf-8").splitlines()], np.float32))
print(time.process_time())
