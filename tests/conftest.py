import scipy.linalg  # noqa: F401  (loads the second BLAS, so that it is limited too)
from hypothesis import settings
from threadpoolctl import threadpool_limits

threadpool_limits(1)  # test processes run side by side, and spinning BLAS threads would starve them
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
