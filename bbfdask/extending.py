"""What a system of your own is made of. These names are public; docs/extending.md shows how they fit together."""

from bbfdask.frontend.waveform import Waveform
from bbfdask.stages.features import BandSettings
from bbfdask.stages.kinds import Derived, Fit, FromAudio, PerModel, Scorer
from bbfdask.stages.system import Context, System
from bbfdask.stages.vectors import CosineSystem

__all__ = [
    "BandSettings", "Context", "CosineSystem", "Derived", "Fit", "FromAudio", "PerModel", "Scorer", "System",
    "Waveform",
]  # fmt: skip
