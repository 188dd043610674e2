"""The pass for third and fourth moments: the covariance kernel, on products of channels."""

from .._types import Array
from .jit import kernel
from .layout import TILE
from .moments import add_lower_products


@kernel
def fourth(tiles: Array, chosen: Array, q: Array, products: Array) -> None:
    """Add the lower triangle of `_passes.Fourth` over tiles[chosen]. `q` is scratch."""
    width = tiles.shape[1]
    for index in chosen:
        z = tiles[index]
        for i in range(width):
            for j in range(i + 1):
                for t in range(TILE):
                    q[i * (i + 1) // 2 + j, t] = z[i, t] * z[j, t]
            for t in range(TILE):
                q[len(q) - width + i, t] = z[i, t]
        add_lower_products(q, products)
