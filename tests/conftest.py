import pytest
import scipy.linalg  # noqa: F401  (loads the second BLAS, so that it is limited too)
from hypothesis import settings
from threadpoolctl import threadpool_limits

from fastica_jit._api import compiled, running

threadpool_limits(1)  # test processes run side by side, and spinning BLAS threads would starve them
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module", params=["compiled", "interpreted"])
def compiled_or_not(request):
    """Compiled code must leave undone whatever needs more than it has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            *((running, "MANY_FITS") if request.param == "compiled" else (compiled, "MOST_WORK")), 0
        )
        yield
