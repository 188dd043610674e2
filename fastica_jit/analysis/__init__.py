"""What to do with a decomposition: find artefacts, compare fits, and judge how far to trust them."""

from ._correlate import Scores, correlate
from ._match import Match, match

__all__ = ["Match", "Scores", "correlate", "match"]
