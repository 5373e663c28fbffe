"""Recognizers of the wav2vec 2.0 family (Baevski et al., 2020) that were trained by CTC, through Transformers.

Such a network names a unit in each frame of 20 ms, or gives a *blank* where no new one starts.
"""

import json
import math
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers

from bbfdask.errors import InputError
from bbfdask.models import Arrays
from bbfdask.models.training import device, threads

_FAMILY = ("wav2vec2", "hubert", "wavlm", "data2vec-audio", "unispeech", "unispeech-sat")
_MARGIN = 40  # samples on each side, with which there is a frame for every 20 ms
_ABOUT, _WEIGHT = "about", "weight."


class Requirements(NamedTuple):
    """The sample `rate` that a network must take, the samples in each `frame`, and the most units that it may have."""

    rate: int
    frame: int
    most_units: int


def _quietly() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def _configuration(stated: dict[str, Any]) -> Any:
    """Return a network's sizes. Only what its class knows is passed on: other entries can name code to load."""
    if stated.get("model_type") not in _FAMILY:
        raise ValueError(f"it is of the type {stated.get('model_type')}, and not one of {', '.join(_FAMILY)}")
    known = transformers.AutoConfig.for_model(stated["model_type"]).to_dict()
    return transformers.AutoConfig.for_model(**{k: v for k, v in stated.items() if k in known and k[0] != "_"})


def _loaded(source: Path | None, configuration: Any, **options: Any) -> Any:
    kind: Any = transformers.MODEL_FOR_CTC_MAPPING[type(configuration)]
    network, report = kind.from_pretrained(
        source, config=configuration, dtype=torch.float32, output_loading_info=True, **options
    )
    if missing := sorted(name for name in report["missing_keys"] if "masked_spec_embed" not in name):
        raise ValueError(f"it has no weights for {missing[0]}, so it was not trained to recognize speech")
    return network


def _read(folder: Path, needs: Requirements) -> Arrays:
    stated = json.loads((folder / "config.json").read_bytes())
    configuration = _configuration(stated)
    features = transformers.Wav2Vec2FeatureExtractor.from_pretrained(folder)
    framing = features.sampling_rate, math.prod(configuration.conv_stride)
    if framing != (needs.rate, needs.frame) or stated.get("add_adapter"):
        raise ValueError(f"it does not give a frame for every {needs.frame} samples at {needs.rate} Hz")
    if configuration.vocab_size > needs.most_units:
        raise ValueError(f"it has over {needs.most_units:,} units")
    weights = _loaded(folder, configuration).state_dict()
    tokenizer = transformers.Wav2Vec2CTCTokenizer.from_pretrained(folder)
    about = {
        "configuration": {key: value for key, value in stated.items() if key[0] != "_"},  # without its makers' paths
        "normalizes": features.do_normalize,
        "units": tokenizer.convert_ids_to_tokens(range(configuration.vocab_size)),
        "word_end": str(tokenizer.word_delimiter_token),
    }
    arrays = {_WEIGHT + name: each.numpy() for name, each in weights.items() if "masked_spec_embed" not in name}
    return arrays | {_ABOUT: np.frombuffer(json.dumps(about).encode(), np.uint8)}


def read(folder: Path, name: str, needs: Requirements) -> Arrays:
    """Return all that `CtcNetwork` needs of the model in `folder`, which messages call by its `name`."""
    _quietly()
    try:
        return _read(folder, needs)
    except Exception as error:  # the errors of its many readers share no other base
        raise InputError(
            f"{name} cannot serve as a recognizer: {' '.join(str(error).split())[:300].rstrip('.')}. "
            "Name a CTC model in Transformers' layout, such as hf:facebook/wav2vec2-base-960h."
        ) from None


def starts_of(logits: np.ndarray, blank: int) -> np.ndarray:
    """Return the unit that starts in each frame on the best path through `logits` (n_frames, n_units), or -1."""
    best = logits.argmax(axis=1)
    return np.where((best != blank) & (np.diff(best, prepend=-1) != 0), best, -1)


class Output(NamedTuple):
    logits: np.ndarray
    hidden: np.ndarray


class CtcNetwork:
    """The network in the `arrays` that `read` gives. It runs on the GPU if there is one, or else on one core."""

    def __init__(self, arrays: Arrays) -> None:
        _quietly()
        self._about = about = json.loads(arrays[_ABOUT].tobytes())
        weights = {
            name.removeprefix(_WEIGHT): torch.from_numpy(np.require(each, requirements="W"))
            for name, each in arrays.items()
            if name != _ABOUT
        }
        self._network = _loaded(None, _configuration(about["configuration"]), state_dict=weights).to(device())
        self.units: list[str] = about["units"]
        self.blank: int = self._network.config.pad_token_id

    def __call__(self, samples: np.ndarray, layer: int) -> Output:
        """Return the logits of each frame of `samples`, and its features after so many layers, or after the last."""
        if self._about["normalizes"]:
            samples = (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)
        batch = torch.from_numpy(np.pad(samples, _MARGIN))[None].to(device())
        with torch.inference_mode(), threads(1):
            found = self._network(batch, output_hidden_states=True)
        hidden = found.hidden_states[min(layer, len(found.hidden_states) - 1)]
        return Output(found.logits[0].cpu().numpy(), hidden[0].cpu().numpy())

    def words(self, starts: np.ndarray) -> dict[int, str]:
        """Return the words that the units of `starts_of` spell, each by its first frame."""
        said = [(frame, self.units[starts[frame]]) for frame in np.flatnonzero(starts >= 0).tolist()]
        runs = (
            list(run) for is_end, run in groupby(said, lambda each: each[1] == self._about["word_end"]) if not is_end
        )
        return {run[0][0]: "".join(name for _, name in run) for run in runs}
