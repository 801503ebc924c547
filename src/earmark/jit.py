"""Numba kernels, and the few functions that Numba does not vectorise by itself."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}
_LN2 = float(np.log(2))


def kernel(function: F) -> F:
    """Compile on first call, release the GIL, and cache on disk if any cache folder is writable."""
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(F, numba.njit(**_OPTIONS)(function))


def inline(function: F) -> F:
    """A part of other kernels."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))


def _wide_vectors(_: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> Any:
        # llvmlite's own `add` knows no attributes with values.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return numba.void(), generate


wide_vectors: Callable[[], None] = intrinsic(_wide_vectors)
"""Called in a kernel, lets it use 512-bit registers, which LLVM avoids by default."""


@inline
def exp32(x: np.float32) -> np.float32:
    """exp to a relative 1e-5. Clamped to about e^±60, as denormals would slow whatever follows."""
    twos = x * np.float32(1 / _LN2)
    twos = twos if twos > np.float32(-86) else np.float32(-86)
    twos = twos if twos < np.float32(86) else np.float32(86)
    whole = np.floor(twos)
    f = twos - whole
    tail = np.float32(0.24144276) + f * (np.float32(0.05201146) + f * np.float32(0.01353417))
    power = np.float32(1.0000026) + f * (np.float32(0.69300383) + f * tail)
    return np.int32(np.float32(power).view(np.int32) + (np.int32(whole) << 23)).view(np.float32)


@inline
def log32(x: np.float32) -> np.float32:
    """log of a positive normal number, to an absolute 1e-5."""
    bits = np.float32(x).view(np.int32)
    twos = np.int32(bits - 0x3F3504F3) >> 23  # leaves a mantissa between √½ and √2
    mantissa = np.int32(bits - (twos << 23)).view(np.float32)
    s = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    series = s * (np.float32(2) + s * s * (np.float32(2 / 3) + s * s * np.float32(0.41)))
    return np.float32(np.float32(np.int32(twos)) * np.float32(_LN2) + series)


@inline
def ordered(bits: np.int32) -> np.int32:
    """A float's bits as an integer in the same order, and back: an integer `max` vectorises."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))
