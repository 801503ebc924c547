"""The least that names speakers with sherpa-onnx: MODEL SPEAKERS.npy CLIP...

Prints the seconds for all clips but the first, which warms up.
"""

import sys
import time

import numpy as np
import sherpa_onnx
import soundfile

model, speakers, first, *others = sys.argv[1:]
config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=model, num_threads=1)
extractor, speakers = sherpa_onnx.SpeakerEmbeddingExtractor(config), np.load(speakers)


def name(path):
    samples, rate = soundfile.read(path, dtype="float32")
    stream = extractor.create_stream()
    stream.accept_waveform(rate, samples)
    stream.input_finished()
    return (speakers @ np.array(extractor.compute(stream), np.float32)).argmax()


print(name(first))
start = time.perf_counter()
for path in others:
    name(path)
print(time.perf_counter() - start)
