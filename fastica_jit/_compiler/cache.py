"""Numba's cache on disk, which here is read even where it cannot be written, as in a container's image."""

import glob
import pickle
from typing import Any

from numba.core import caching, config


def compiled_through_cache(dispatcher: Any, kinds: tuple[Any, ...]) -> Any:
    """Raises RuntimeError or OSError if the build is not there and cannot be put there."""
    dispatcher._cache = _Cache(dispatcher.py_func)
    try:
        dispatcher.compile(kinds)
    except (EOFError, pickle.UnpicklingError):
        dispatcher.recompile()  # forgets the damaged file, which Numba would never rewrite
        dispatcher.compile(kinds)
    dispatcher.disable_compile()
    return dispatcher


def _also_read_only(locator: Any) -> Any:
    """Numba passes over a folder that it cannot write, whatever that holds."""

    class Locator(locator):
        @classmethod
        def from_function(cls, function: Any, source: str) -> Any:
            if writable := locator.from_function(function, source):
                return writable
            if locator is caching.UserProvidedCacheLocator and not config.CACHE_DIR:
                return None  # its place would be the working folder
            place = locator(function, source)
            is_there = glob.glob(f"*.{function.__qualname__}-*.nbi", root_dir=place.get_cache_path())
            return place if is_there else None

    return Locator


class _Places(caching.CompileResultCacheImpl):
    _locator_classes = (
        _also_read_only(caching.UserProvidedCacheLocator),
        _also_read_only(caching.InTreeCacheLocator),
        *caching.CacheImpl._locator_classes[2:],
    )


class _Cache(caching.FunctionCache):
    _impl_class = _Places
