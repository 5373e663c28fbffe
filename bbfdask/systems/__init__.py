"""The systems, by name."""

from bbfdask.systems.base import System
from bbfdask.systems.bbf_classic import BbfClassic

SYSTEMS: dict[str, type[System]] = {
    "bbf-classic": BbfClassic,
}
DEFAULT = "bbf-classic"
