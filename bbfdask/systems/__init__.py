"""The systems, by name."""

from bbfdask.systems.base import System
from bbfdask.systems.bbf import Bbf
from bbfdask.systems.bbf_classic import BbfClassic
from bbfdask.systems.bbf_vector import BbfVector
from bbfdask.systems.gmm import Gmm
from bbfdask.systems.gmm_ubm import GmmUbm
from bbfdask.systems.gsv_svm import GsvSvm
from bbfdask.systems.ivector import Ivector
from bbfdask.systems.jfa import Jfa

SYSTEMS: dict[str, type[System]] = {
    "bbf-classic": BbfClassic,
    "bbf": Bbf,
    "bbf-vector": BbfVector,
    "gmm": Gmm,
    "gmm-ubm": GmmUbm,
    "gsv-svm": GsvSvm,
    "jfa": Jfa,
    "ivector": Ivector,
}
DEFAULT = "bbf-vector"
