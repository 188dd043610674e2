import pytest
import scipy.linalg  # noqa: F401  (loads the second BLAS, so that it is limited too)
from hypothesis import settings
from threadpoolctl import threadpool_limits

from fastica_jit._small import attempt

threadpool_limits(1)  # test processes run side by side, and spinning BLAS threads would starve them
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module", params=["quick", "general"])
def either_path(request):
    """Small data takes the compiled path, and would otherwise never show a fault of the general one."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "general":
            patch.setattr(attempt, "MOST_ROWS", 0)
        yield
