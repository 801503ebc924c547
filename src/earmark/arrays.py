"""Array types, and named arrays as bytes."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]


def pack(arrays: Mapping[str, Array]) -> bytes:
    """The arrays as a NumPy ``.npz`` archive, which checksums each of them."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]  # the stubs fear a key named allow_pickle
    return buffer.getvalue()


def unpack(data: bytes) -> Arrays:
    """The inverse of `pack`."""
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        return dict(archive)


def nest(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    """The arrays with `prefix` and a dot before each name, so that several sets can share one archive."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def section(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    """The inverse of `nest`."""
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def unit(vectors: Array) -> Array:
    """The vectors along the last axis, scaled to length 1. A zero vector stays zero."""
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))
