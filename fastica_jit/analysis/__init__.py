"""What to do with a decomposition: find artefacts, compare fits, and judge how far to trust them."""

from ._correlate import Scores, correlate
from ._dimension import Dimension, estimate_n_components
from ._expected_error import expected_error
from ._information import mutual_information_reduction
from ._match import Match, match
from ._profile import StabilityProfile, stability_profile
from ._stability import Stability, stability

__all__ = [
    "Dimension",
    "Match",
    "Scores",
    "Stability",
    "StabilityProfile",
    "correlate",
    "estimate_n_components",
    "expected_error",
    "match",
    "mutual_information_reduction",
    "stability",
    "stability_profile",
]
