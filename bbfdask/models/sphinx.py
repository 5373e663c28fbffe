"""PocketSphinx (Huggins-Daines et al., 2006), with the model of US English that comes with it."""

from functools import cache
from typing import NamedTuple

import numpy as np
from pocketsphinx import Decoder, get_model_path

_LEVEL = 2000  # the root mean square that it is given, of 16-bit samples
PHONES = [
    "SIL", "+NSN+", "+SPN+", "AA", "AE", "AH", "AO", "AW", "AY", "B", "CH", "D", "DH", "EH", "ER", "EY", "F", "G", "HH",
    "IH", "IY", "JH", "K", "L", "M", "N", "NG", "OW", "OY", "P", "R", "S", "SH", "T", "TH", "UH", "UW", "V", "W", "Y",
    "Z", "ZH",
]  # fmt: skip


class Said(NamedTuple):
    """A phone or a word, and its first frame."""

    name: str
    frame: int


@cache
def _word_decoder() -> Decoder:
    return Decoder(loglevel="FATAL", fwdflat=False, maxhmmpf=3000)  # twice as fast as its defaults


def _decoded(decoder: Decoder, samples: np.ndarray) -> list[Said]:
    scaled = (samples - samples.mean()) * (_LEVEL / max(samples.std(), 1e-20))
    decoder.start_utt()
    decoder.process_raw(np.rint(scaled).clip(-32768, 32767).astype(np.int16).tobytes(), full_utt=True)
    decoder.end_utt()
    return [Said(each.word, each.start_frame) for each in decoder.seg() or ()]


def phones(samples: np.ndarray) -> list[Said]:
    """Return the phones and pauses in `samples` at 16 kHz. No dictionary corrects them, so they show an accent."""
    # A decoder remembers the noise of what it heard before. This kind is quick to make anew.
    model = get_model_path("en-us/en-us-phone.lm.bin")
    return _decoded(
        Decoder(allphone=model, lm=None, dict=None, lw=2, beam=1e-10, pbeam=1e-10, loglevel="FATAL"), samples
    )


def words(samples: np.ndarray) -> list[Said]:
    """Return the words in `samples` at 16 kHz. Other sounds have names in brackets."""
    (decoder := _word_decoder()).reinit_feat()
    return [Said(name.partition("(")[0], frame) for name, frame in _decoded(decoder, samples)]  # the(2) is "the"
