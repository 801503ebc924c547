"""Who spoke when, by Senko on one thread: WAV...

Prints a line of JSON for each 16 kHz file: its turns, before and after Senko merges them, and the CPU seconds that they
took after a warm-up.
"""

import json
import sys
import time

import senko
import soundfile
import torch

# Senko's own warm-up compiles a clustering that only recordings of over twenty minutes use.
diarizer = senko.Diarizer(device="cpu", warmup=False)
diarizer.logical_cores = 1
torch.set_num_threads(1)
diarizer.diarize_samples(soundfile.read(sys.argv[1], frames=30 * 16000, dtype="float32")[0])
for path in sys.argv[1:]:
    start = time.process_time()
    result = diarizer.diarize(path) or {}
    seconds = time.process_time() - start
    raw, merged = (
        [(float(turn["start"]), float(turn["end"]), turn["speaker"]) for turn in result.get(key, [])]
        for key in ("raw_segments", "merged_segments")
    )
    print(json.dumps({"turns": raw, "merged": merged, "seconds": seconds}), flush=True)
