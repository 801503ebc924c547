"""Who spoke when, by sherpa-onnx on one thread: SEGMENTATION EMBEDDING THRESHOLD WAV...

Prints a line of JSON for each 16 kHz file: its turns, and the seconds that they took after a warm-up, in CPU time and
by the clock.
"""

import json
import sys
import time

import sherpa_onnx as sherpa
import soundfile

segmentation, embedding, threshold, *paths = sys.argv[1:]
diarizer = sherpa.OfflineSpeakerDiarization(
    sherpa.OfflineSpeakerDiarizationConfig(
        sherpa.OfflineSpeakerSegmentationModelConfig(
            sherpa.OfflineSpeakerSegmentationPyannoteModelConfig(segmentation), num_threads=1
        ),
        sherpa.SpeakerEmbeddingExtractorConfig(model=embedding, num_threads=1),
        sherpa.FastClusteringConfig(threshold=float(threshold)),
    )
)
diarizer.process(soundfile.read(paths[0], frames=12 * 16000, dtype="float32")[0])
for path in paths:
    start, began = time.process_time(), time.perf_counter()
    result = diarizer.process(soundfile.read(path, dtype="float32")[0])
    turns = [(turn.start, turn.end, str(turn.speaker)) for turn in result.sort_by_start_time()]
    times = {"seconds": time.process_time() - start, "clock": time.perf_counter() - began}
    print(json.dumps({"turns": turns, **times}), flush=True)
