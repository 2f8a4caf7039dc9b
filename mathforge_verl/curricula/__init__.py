"""Which questions come next, in NumPy."""

from mathforge_verl.curricula.adarft import AdaRFT
from mathforge_verl.curricula.base import CURRICULA, Curriculum
from mathforge_verl.curricula.filtered import Filtered
from mathforge_verl.curricula.linear import Linear
from mathforge_verl.curricula.online import Online
from mathforge_verl.curricula.selective import Selective
from mathforge_verl.curricula.uniform import Uniform

__all__ = ["CURRICULA", "AdaRFT", "Curriculum", "Filtered", "Linear", "Online", "Selective", "Uniform"]
