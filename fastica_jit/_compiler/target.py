"""The processor that Numba compiles for."""

import platform

from llvmlite.binding import get_host_cpu_name
from numba.core import config
from numba.core.codegen import get_host_cpu_features

PROCESSOR = config.CPU_NAME or get_host_cpu_name()
FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
CACHE_LINE = 64

if "+avx512f" in FEATURES:
    VECTOR_BYTES, REGISTERS = 64, 32
elif "+avx" in FEATURES:
    VECTOR_BYTES, REGISTERS = 32, 16
elif "+neon" in FEATURES or platform.machine().lower() in ("arm64", "aarch64"):  # macOS reports no features
    VECTOR_BYTES, REGISTERS = 16, 32
else:
    VECTOR_BYTES, REGISTERS = 16, 16

ROWS = 4
COLUMNS = REGISTERS // 2 // ROWS
"""A register block is ROWS x COLUMNS vectors of sums: half of the registers."""

# The instruction that multiplies pairs of 16-bit integers and adds them up, where that beats float32.
if "+avx512vnni" in FEATURES:
    PAIR_PRODUCT = "avx512.vpdpwssds.512"
elif "+avxvnni" in FEATURES and VECTOR_BYTES == 32:
    PAIR_PRODUCT = "avx512.vpdpwssds.256"
elif "+avx2" in FEATURES and VECTOR_BYTES == 32:
    PAIR_PRODUCT = "avx2.pmadd.wd"
else:
    PAIR_PRODUCT = ""
