"""The one way that numba kernels are compiled here.

Kernels are serial and release the GIL: numba's own parallelism aborts when two threads use it.
A kernel calls only kernels of its own file, since the cache does not notice changes in another.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])


class _DisposableCache(FunctionCache):  # type: ignore[misc]
    """A cache file emptied by a power cut, or a full disk, costs a compilation instead of the run."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise nearly anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    compiled = numba.njit(nogil=True, fastmath=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = _DisposableCache(function)
    return cast(Function, compiled)
