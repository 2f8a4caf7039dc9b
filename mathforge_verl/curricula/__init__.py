"""Which questions come next, in NumPy."""

from mathforge_verl.curricula.adarft import AdaRFT
from mathforge_verl.curricula.base import CURRICULA, Curriculum
from mathforge_verl.curricula.uniform import Uniform

__all__ = ["CURRICULA", "AdaRFT", "Curriculum", "Uniform"]
