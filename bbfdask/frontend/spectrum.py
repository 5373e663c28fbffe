"""The short-time Fourier transform."""

import numpy as np
from scipy import fft

from bbfdask.frontend.trajectories import spans
from bbfdask.frontend.vad import speech_mask
from bbfdask.frontend.waveform import Waveform


def spectrogram(
    waveform: Waveform,
    *,
    n_fft: int,
    window_ms: float = 20,
    shift_ms: float = 10,
    vad_db: float = 30,
    neural_vad: bool = False,
    peak_normalize: bool = False,
    n_context: int = 1,
    context_step: int = 1,
) -> np.ndarray:
    """Magnitude spectra (n_speech_frames, n_fft // 2) of Hamming-windowed frames, from 0 Hz to under Nyquist.

    A frame longer than `n_fft` is cut short after windowing, as in the thesis; a shorter one is padded with zeros.
    `peak_normalize` (the thesis's xnorm) scales the waveform to a peak of one. With an `n_context` (N_T) over one,
    each row goes on with the spectra of later frames.

    >>> tone = np.sin(2 * np.pi * 1000 * np.arange(16000) / 16000)
    >>> frames = spectrogram(Waveform.of(tone, 16000), n_fft=256)
    >>> frames.shape, int(frames[0].argmax()) * 16000 / 256
    ((99, 128), 1000.0)
    """
    window, shift = waveform.n_samples(window_ms), waveform.n_samples(shift_ms)
    wanted = speech_mask(waveform, window, shift, vad_db, neural=neural_vad)
    wanted[rows := spans(wanted, n_context, context_step)] = True
    spectra = np.empty((wanted.sum(), n_fft // 2), np.float32)
    taper = (np.hamming(window) / (waveform.peak() if peak_normalize and len(spectra) else 1)).astype(np.float32)
    n_read = n_kept = 0
    for frames in waveform.frames(window, shift):
        kept = frames[wanted[n_read : n_read + len(frames)]]
        spectra[n_kept : n_kept + len(kept)] = np.abs(fft.rfft(kept * taper, n_fft)[:, : n_fft // 2])
        n_read, n_kept = n_read + len(frames), n_kept + len(kept)
    return spectra if n_context == 1 else spectra[np.cumsum(wanted)[rows] - 1].reshape(-1, n_context * (n_fft // 2))
