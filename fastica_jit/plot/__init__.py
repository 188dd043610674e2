"""Pictures of a decomposition. Each function draws in `ax`, or in a new figure, and returns the figure."""

from ._charts import convergence, scores, stability, stability_profile
from ._patterns import components
from ._properties import properties
from ._traces import overlay, sources

__all__ = [
    "components",
    "convergence",
    "overlay",
    "properties",
    "scores",
    "sources",
    "stability",
    "stability_profile",
]
