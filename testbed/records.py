"""Whether two results are the same in every field."""

import dataclasses

import numpy as np
from numpy.testing import assert_array_equal


def assert_equal_records(loaded, saved):
    assert type(loaded) is type(saved) or np.isscalar(saved)
    if dataclasses.is_dataclass(saved):
        for field in dataclasses.fields(saved):
            assert_equal_records(getattr(loaded, field.name), getattr(saved, field.name))
    elif isinstance(saved, list | tuple):
        for pair in zip(loaded, saved, strict=True):
            assert_equal_records(*pair)
    elif isinstance(saved, np.ndarray):
        assert_array_equal(loaded, saved, strict=True)
    else:
        assert loaded == saved
