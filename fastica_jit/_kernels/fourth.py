"""The pass for third and fourth moments: the covariance kernel, on products of channels."""

from .._core.moment_requests import Fourth
from .._core.types import Array
from .jit import kernel
from .layout import TILE, empty_tiles, mirrored, zero_totals
from .moments import add_lower_products
from .tile_pass import TilePass


class FourthPass(TilePass[Fourth, Array]):
    def run(self, tiles: Array, chosen: Array) -> Array:
        size = self.request.size
        products = zero_totals(size, size)
        fourth(tiles, chosen, empty_tiles(size, dtype=self.precision), products)
        return mirrored(products, size)

    def corrected(self, sums: Array, n_zeros: int) -> Array:
        return sums  # products of zeros


@kernel
def fourth(tiles: Array, chosen: Array, q: Array, products: Array) -> None:
    """Add the lower triangle of `Fourth` over tiles[chosen]. `q` is scratch."""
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
