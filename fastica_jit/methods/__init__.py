"""The other ICA methods. All share the input handling, whitening and back ends of `fastica`."""

from ._amica import AmicaResult, amica
from ._binary import BinaryICAResult, binary_ica
from ._cubica import cubica
from ._generalized_binary import BinaryRecoding, generalized_binary_ica
from ._group import GroupICAResult, group_ica
from ._infomax import infomax
from ._iva import IVAResult, iva
from ._jade import jade
from ._kernel_ica import kernel_ica
from ._mixtures import Densities
from ._noisy import NoisyICAResult, noisy_ica
from ._overcomplete import OvercompleteResult, overcomplete_ica
from ._post_nonlinear import PostNonlinearResult, post_nonlinear_ica
from ._projection_pursuit import PursuitResult, projection_pursuit
from ._radical import radical
from ._sobi import sobi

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
