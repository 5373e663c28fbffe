"""The short-time Fourier transform."""

import numpy as np
from scipy import fft

from bbfdask.frontend.trajectories import context_frames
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
    """Compute the magnitude spectra of the Hamming-windowed frames that hold speech.

    Parameters
    ----------
    waveform : Waveform
    n_fft : int
        A longer frame is cut short after windowing, as in the thesis. A shorter one is padded with zeros.
    window_ms, shift_ms : float
        The length of a frame, and the time between frames.
    vad_db, neural_vad
        The `range_db` and `neural` of `speech_mask`.
    peak_normalize : bool
        Scale the waveform to a peak of one (the thesis's xnorm).
    n_context, context_step : int
        A row holds the spectra of `n_context` frames (N_T), `context_step` apart, starting with its own.

    Returns
    -------
    ndarray (n_speech_frames, n_context * (n_fft // 2))
        Each spectrum goes from 0 Hz to one bin under Nyquist.

    Examples
    --------
    >>> tone = np.sin(2 * np.pi * 1000 * np.arange(16000) / 16000)
    >>> frames = spectrogram(Waveform.of(tone, 16000), n_fft=256)
    >>> frames.shape, int(frames[0].argmax()) * 16000 / 256
    ((99, 128), 1000.0)
    """
    window, shift = waveform.n_samples(window_ms), waveform.n_samples(shift_ms)
    n_bins = n_fft // 2
    wanted = speech_mask(waveform, window, shift, vad_db, neural=neural_vad)
    frames_of_row = context_frames(wanted, n_context, context_step)
    wanted[frames_of_row] = True  # the context may reach into a pause
    spectra = np.empty((np.count_nonzero(wanted), n_bins), np.float32)
    peak = waveform.peak() if peak_normalize and len(spectra) else 1
    taper = (np.hamming(window) / peak).astype(np.float32)
    n_read = n_kept = 0
    for frames in waveform.frames(window, shift):
        kept = frames[wanted[n_read : n_read + len(frames)]]
        spectra[n_kept : n_kept + len(kept)] = np.abs(fft.rfft(kept * taper, n_fft)[:, :n_bins])
        n_read += len(frames)
        n_kept += len(kept)
    if n_context == 1:
        return spectra
    place_in_spectra = np.cumsum(wanted) - 1
    return spectra[place_in_spectra[frames_of_row]].reshape(-1, n_context * n_bins)
