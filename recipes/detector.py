"""Train the speech detector, and write it into the package.

    apt-get install fluid-soundfont-gm libfluidsynth3
    pip install -e '.[recipes]'
    python detector.py SCRATCH

Silero's detector labels the clean speech. The network then learns to find that speech in made-up scenes, among sounds
and in random conditions. SCRATCH keeps the labelled speech and the scenes for a second run.
"""

import sys
from pathlib import Path

import data
import non_speech
import numpy as np
import soxr
import torch
from non_speech import RATE
from scipy.ndimage import binary_closing, maximum_filter1d
from torch import nn

from bbfdask.corpus.synthetic import Voice
from bbfdask.frontend import detector, noises
from bbfdask.frontend.channels import log_uniform
from bbfdask.frontend.conditions import Condition
from bbfdask.frontend.waveform import Waveform

SHIFT = RATE * detector.SHIFT_MS // 1000
SCENE_FRAMES, N_SCENES, N_TUNES = 300, 40_000, 2500
N_CHANNELS, N_STEPS, BATCH_FRAMES = 64, 20_000, 8000
SPEECH_WEIGHT = torch.tensor(1.5)  # refusing a voice stops a run, so it costs more than passing a sound


def labelled_speech():
    """Each utterance at RATE, and for each of its frames whether Silero calls it speech and it is loud enough."""
    from silero_vad import load_silero_vad

    silero, found = load_silero_vad(sequence=True), []
    for samples in data.utterances(16000):
        samples = samples * (0.5 / np.abs(samples).max())
        chances = silero.audio_forward(np.pad(samples, 5120))[10:]  # Silero needs a moment to settle
        samples = soxr.resample(samples, 16000, RATE)
        samples = samples[: len(samples) // SHIFT * SHIFT]
        level = 10 * np.log10(samples.reshape(-1, SHIFT).var(axis=1) + 1e-12)
        # Silero is late at both ends of a word, so its stretches are widened and then trimmed by level.
        near = np.interp(np.arange(len(level)) * 0.02, np.arange(len(chances)) * 0.032 - 0.03, chances) > 0.5
        if near.sum() >= 8:
            floor = np.clip(np.quantile(level, 0.05) + 5, level[near].max() - 45, level[near].max() - 18)
            speech = maximum_filter1d(near, 3) & (level > floor)
            found.append((samples, binary_closing(np.pad(speech, 8), np.ones(8))[8:-8]))
    return found


def tunes():
    rng, band = np.random.default_rng(1), non_speech.Band()
    return [band.play(rng, SCENE_FRAMES * SHIFT) for _ in range(N_TUNES)]


class Scenes:
    def __init__(self, speech, tunes):
        self._speech, self._tunes, self._sounds = speech, tunes, data.sounds(RATE)

    @staticmethod
    def _clip(clips, rng, n):
        """`n` samples of one of `clips`, at another speed and sometimes backwards."""
        sound = soxr.resample(clips[rng.integers(len(clips))], RATE * log_uniform(rng, 0.65, 1.6), RATE, "LQ")
        return np.resize(np.roll(sound[:: rng.choice([1, 1, 1, -1])], rng.integers(len(sound))), n)

    def _sound(self, rng, n):
        """`n` samples without speech."""
        kind = rng.choice(["recorded", "tune", "song", "made", "noise"], p=[0.27, 0.22, 0.17, 0.26, 0.08])
        if kind == "song":  # dense and compressed, as produced music is
            tracks = [
                non_speech.riff(rng, n) if rng.random() < 0.4 else self._clip(self._tunes, rng, n) for _ in range(3)
            ]
            song = sum(track * (log_uniform(rng, 0.1, 1) / (track.std() + 1e-9)) for track in tracks)
            return np.tanh(song * rng.uniform(0.1, 1))
        if kind == "made":
            return rng.choice([non_speech.tones, non_speech.calls, non_speech.knocks])(rng, n)
        if kind == "noise":
            return rng.choice([noises.steady, noises.hum, noises.music, noises.everyday])(rng, rng, n, RATE)
        return self._clip(self._sounds if kind == "recorded" else self._tunes, rng, n)

    def _utterance(self, rng):
        if rng.random() < 0.04:  # the demo's voices, so that the demo and the tests need no recordings
            samples = Voice(rng, rng.choice(["f", "m"])).say(rng, rng.integers(1, 5), RATE)
            return samples, np.ones(len(samples) // SHIFT, bool)
        samples, speech = self._speech[rng.integers(len(self._speech))]
        if rng.random() < 0.4:  # a higher or lower voice
            samples = soxr.resample(samples, RATE * (speed := log_uniform(rng, 0.85, 1.3)), RATE, "LQ")
            speech = speech[(np.arange(len(samples) // SHIFT) * speed).astype(int).clip(max=len(speech) - 1)]
        return samples[: len(speech) * SHIFT], speech

    def _talk(self, rng):
        """Utterances with pauses between, and for each frame whether it is speech."""
        parts, labels, longest_pause = [], [], rng.choice([10, 60, 200])
        while sum(map(len, labels)) < 2 * SCENE_FRAMES:
            (samples, speech), pause = self._utterance(rng), rng.integers(longest_pause)
            loudness = np.sqrt(np.mean(samples[speech.repeat(SHIFT)] ** 2)) if speech.any() else 1
            parts += [samples * (10 ** (rng.normal(0, 3) / 20) / loudness), np.zeros(pause * SHIFT)]
            labels += [speech, np.zeros(pause, bool)]
        start = rng.integers(SCENE_FRAMES)
        return np.concatenate(parts)[start * SHIFT :][: SCENE_FRAMES * SHIFT], np.concatenate(labels)[start:][
            :SCENE_FRAMES
        ]

    def draw(self, rng):
        """The band levels of one scene, and its labels."""
        n = SCENE_FRAMES * SHIFT
        has_speech = rng.random() < 0.62
        scene, speech = self._talk(rng) if has_speech else (np.zeros(n), np.zeros(SCENE_FRAMES, bool))
        for _ in range(rng.choice([0, 1, 1, 2]) if has_speech else rng.choice([1, 1, 2])):
            sound, gain_db = self._sound(rng, n), rng.uniform(-30, -3)
            if has_speech and rng.random() < 0.4:  # only in the pauses, and there it may be loud
                sound, gain_db = sound * ~maximum_filter1d(speech, 7).repeat(SHIFT), gain_db + 8
            scene = scene + sound * (10 ** (gain_db / 20) / (sound.std() + 1e-9))
        if rng.random() < 0.65:
            scene = Condition(rng.integers(2**62)).apply(scene, RATE, rng)
        if rng.random() < 0.5:
            scene = scene + rng.standard_normal(n, np.float32) * scene.std() * 10 ** (-rng.uniform(20, 70) / 20)
        padded = np.pad(scene.astype(np.float32), RATE * (detector.WINDOW_MS - detector.SHIFT_MS) // 2000)
        return detector.band_levels(Waveform.of(padded, RATE)).astype(np.float16), speech


class Network(nn.Module):
    """What `detector.network` computes, with batch normalization that is later folded into the weights."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(N_CHANNELS if i else detector.N_BANDS, N_CHANNELS, 3, padding=d, dilation=d, bias=False),
                nn.BatchNorm1d(N_CHANNELS),
                nn.ReLU(),
            )
            for i, d in enumerate(detector.DILATIONS)
        )
        self.output = nn.Conv1d(N_CHANNELS, 1, 1)

    def forward(self, levels):
        peak = nn.functional.max_pool1d(levels.amax(1, True), detector.PEAK_FRAMES, 1, detector.PEAK_FRAMES // 2)
        state = self.layers[0]((levels - peak).clamp(min=-detector.RANGE_DB) * (2 / detector.RANGE_DB) + 1)
        for layer in self.layers[1:]:
            state = state + layer(state)
        return self.output(state)[:, 0]

    @torch.no_grad()
    def arrays(self):
        found = {"output": self.output.weight.flatten(), "bias": self.output.bias}
        for i, (convolution, norm, _) in enumerate(self.layers):
            gain = norm.weight / torch.sqrt(norm.running_var + norm.eps)
            found[f"weights{i}"] = convolution.weight.permute(2, 1, 0) * gain
            found[f"biases{i}"] = norm.bias - norm.running_mean * gain
        return {name: each.detach().contiguous().numpy().astype(np.float16) for name, each in found.items()}


def batch(levels, labels, rng):
    """Stretches of random scenes, each through one more smooth filter. Short ones stand for single words."""
    n_frames = rng.integers(8, 50) if rng.random() < 0.2 else rng.integers(50, SCENE_FRAMES + 1)
    size = min(BATCH_FRAMES // n_frames, 160)
    scenes = rng.integers(len(levels), size=(size, 1))
    # Half are slowed down, or people who spell or dictate in a flat voice would be taken for music.
    steps = np.arange(n_frames) * np.where(rng.random((size, 1)) < 0.5, 1, rng.uniform(0.45, 1, (size, 1)))
    frames = (rng.random((size, 1)) * (SCENE_FRAMES - 1 - steps[:, -1:]) + steps).round().astype(int)
    colours = rng.normal(0, 2, (size, 5)) @ np.cos(np.outer(np.arange(1, 6), np.linspace(0, np.pi, detector.N_BANDS)))
    inputs = levels[scenes, frames] + colours[:, None].astype(np.float32)
    return torch.from_numpy(inputs).transpose(1, 2), torch.from_numpy(labels[scenes, frames]).float()


def train(levels, labels):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng, network, losses = np.random.default_rng(0), Network(), []
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, total_steps=N_STEPS, pct_start=0.1)
    for step in range(1, N_STEPS + 1):
        if step == int(0.85 * N_STEPS):
            network.eval()  # long and short stretches must get by on the same normalization
        inputs, wanted = batch(levels, labels, rng)
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(inputs)
        loss = nn.functional.binary_cross_entropy_with_logits(logits.float(), wanted, pos_weight=SPEECH_WEIGHT)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % 500 == 0:
            print(f"step {step}: loss {np.mean(losses[-500:]):.4f}", flush=True)
    return network


if __name__ == "__main__":
    from joblib import Memory

    kept = Memory(Path(sys.argv[1]), verbose=0).cache

    @kept
    def scenes():
        maker, rng = Scenes(kept(labelled_speech)(), kept(tunes)()), np.random.default_rng(0)
        return [np.array(each) for each in zip(*(maker.draw(rng) for _ in range(N_SCENES)), strict=True)]

    np.savez_compressed(data.SHIPPED / "detector.npz", **train(*scenes()).arrays())
