"""Prints librosa's seconds for the MFCC of the 16 kHz arrays in SOUNDS.npz."""

import statistics
import sys
import timeit

import librosa
import numpy as np

sounds = list(np.load(sys.argv[1]).values())


def cepstra():
    for y in sounds:
        librosa.feature.mfcc(y=y, sr=16000, n_mfcc=13, n_mels=23, n_fft=512, win_length=400, hop_length=160)


print(statistics.median(timeit.repeat(cepstra, number=1, repeat=4)[1:]))
