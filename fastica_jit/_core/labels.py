"""Column labels, which may be of any type and yet must match again after a result is saved."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

Labels = Sequence[Any] | None


def plain_label(label: Any) -> Any:
    """The label as a file can hold it: text, a number, or a tuple of those."""
    if isinstance(label, tuple | list):
        return tuple(map(plain_label, label))
    if isinstance(label, np.number) and not isinstance(label, np.timedelta64):
        label = label.item()
    return label if label is None or type(label) in (str, bool, int, float) else str(label)


def label_texts(labels: Iterable[Any]) -> list[str]:
    """Equal for labels that are the same, saved or not."""
    return [str(plain_label(label)) for label in labels]


def component_names(count: int) -> list[str]:
    return [f"ic{i}" for i in range(count)]
