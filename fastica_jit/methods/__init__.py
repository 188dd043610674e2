"""The other ICA methods. All share the input handling, whitening and back ends of `fastica`."""

import sys

from ._bits.binary import BinaryICAResult, binary_ica
from ._bits.generalized_binary import BinaryRecoding, generalized_binary_ica
from ._likelihood.amica import AmicaResult, amica
from ._likelihood.amica_mixture import amica_mixture
from ._likelihood.infomax import infomax
from ._likelihood.mixtures import Densities
from ._models.noisy import NoisyICAResult, noisy_ica
from ._models.overcomplete import OvercompleteResult, overcomplete_ica
from ._models.post_nonlinear import PostNonlinearResult, post_nonlinear_ica
from ._models.projection_pursuit import PursuitResult, projection_pursuit
from ._rotations.cubica import cubica
from ._rotations.jade import jade
from ._rotations.kernel_ica import kernel_ica
from ._rotations.radical import radical
from ._rotations.sobi import sobi
from ._sets.group import GroupICAResult, group_ica
from ._sets.iva import IVAResult, iva

__all__ = [
    "AmicaResult",
    "BinaryICAResult",
    "BinaryRecoding",
    "Densities",
    "GroupICAResult",
    "IVAResult",
    "NoisyICAResult",
    "OvercompleteResult",
    "PostNonlinearResult",
    "PursuitResult",
    "amica",
    "amica_mixture",
    "binary_ica",
    "cubica",
    "generalized_binary_ica",
    "group_ica",
    "infomax",
    "iva",
    "jade",
    "kernel_ica",
    "noisy_ica",
    "overcomplete_ica",
    "post_nonlinear_ica",
    "projection_pursuit",
    "radical",
    "sobi",
]

# Released pickles name each result's module as it was before the families had folders.
for _module in {globals()[name].__module__ for name in __all__ if name[0].isupper()}:
    sys.modules[f"{__name__}._{_module.rpartition('.')[2]}"] = sys.modules[_module]
