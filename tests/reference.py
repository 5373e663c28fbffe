"""Plain, slow versions of the kernels, written from the thesis's text; and filterbanks by another program."""

import kaldi_native_fbank as knf
import numpy as np
import soundfile as sf


def best_stump(frames, is_speaker, n_thresholds=None):
    frames = np.asarray(frames, np.float32)
    found = []
    for k1 in range(frames.shape[1]):
        for k2 in set(range(frames.shape[1])) - {k1}:
            differences = frames[:, k1] - frames[:, k2]
            thresholds = np.unique(differences)
            if n_thresholds and len(thresholds) > n_thresholds:
                thresholds = thresholds[np.arange(n_thresholds) * len(thresholds) // n_thresholds]
            errors = ((differences >= thresholds[:, None]) != is_speaker).sum(axis=1)
            found.append((errors.min(), k1, k2, thresholds[errors.argmin()]))
    return min(found)


def fires(row, frames):
    return frames[:, int(row[0])] - frames[:, int(row[1])] >= np.float32(row[2])


def score(model, frames):
    return sum(row[3] * fires(row, frames) for row in model).mean() / model[:, 3].sum()


def kaldi_filterbanks(path, window, scale, less_mean=True):
    """A recording's 80 log mel bands by kaldi-native-fbank, with its samples times `scale`."""
    samples, rate = sf.read(path)
    options = knf.FbankOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq, options.frame_opts.window_type = 0, rate, window
    options.mel_opts.num_bins = 80
    bank = knf.OnlineFbank(options)
    bank.accept_waveform(rate, (samples * scale).tolist())
    frames = np.array([bank.get_frame(i) for i in range(bank.num_frames_ready)])
    return frames - frames.mean(axis=0) if less_mean else frames
