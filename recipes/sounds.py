"""Fit the everyday sounds of the random conditions, and write them into the package: python sounds.py

Of each clip, only a coarse picture is kept: a few spectral patterns, and how strong each is from moment to moment.
"""

import numpy as np
from data import SHIPPED, sounds
from numpy.lib.stride_tricks import sliding_window_view

from bbfdask.frontend.cepstra import mel_bank, mel_centres
from bbfdask.frontend.noises import ENVELOPE_SECONDS

RATE, N_BANDS, N_PATTERNS, N_FRAMES, RANGE_DB = 16000, 40, 4, 120, 60


def fit(samples):
    """`courses` (N_FRAMES, N_PATTERNS) and `patterns` (N_PATTERNS, N_BANDS), whose product is the spectrogram in dB."""
    shift = round(ENVELOPE_SECONDS * RATE)
    frames = sliding_window_view(np.resize(samples, (N_FRAMES + 1) * shift), 2 * shift)[::shift]
    bank = mel_bank(N_BANDS, 2 * shift, RATE)
    power = np.abs(np.fft.rfft(frames * np.hanning(2 * shift))) ** 2 @ (bank / bank.sum(axis=0))
    decibels = 10 * np.log10(power / power.max() + 10 ** (-RANGE_DB / 10))
    courses, strengths, patterns = np.linalg.svd(decibels, full_matrices=False)
    return courses[:, :N_PATTERNS] * strengths[:N_PATTERNS], patterns[:N_PATTERNS]


if __name__ == "__main__":
    courses, patterns = (np.array(each, np.float16) for each in zip(*map(fit, sounds(RATE)), strict=True))
    np.savez_compressed(SHIPPED / "sounds.npz", courses=courses, patterns=patterns, hertz=mel_centres(N_BANDS, RATE))
