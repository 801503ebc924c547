"""The means to write Numba kernels, with explicit SIMD vectors for loops that Numba does not vectorise by itself.

`Lanes` is a vector of `LANES` floats, which LLVM keeps in whatever vector registers the processor has. It exists only
inside kernels, where arithmetic and the functions here take vectors and single floats in any mix. `load` and `store`
move one between an array and the registers, `spread` fills one with a value, `larger` and `smaller` compare two lane by
lane, and `largest` and `total` reduce one to a float.

This file uses parts of Numba and llvmlite that may change in any release, so pyproject.toml bounds Numba's version.
Before raising the bound, run tests/test_references.py, which compares each kernel with its NumPy reference.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_jitable, register_model
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])
Lanes = Any

# A vector fills two registers, so that one works while the other waits for a result.
LANES = 32 if binding.get_host_cpu_features().get("avx512f") else 16
MOST_LANES = 32  # Arrays are padded to this on any processor, as they may travel to another.

_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}
_LN2 = float(np.log(2))
_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def kernel(function: F) -> F:
    """A decorator that compiles a function on its first call, to run without the GIL.

    The machine code is cached on disk if any cache folder is writable.
    """
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(F, numba.njit(**_OPTIONS)(function))


def inline(function: F) -> F:
    """A decorator for a helper function that is compiled into each kernel that calls it."""
    return cast(F, numba.njit(forceinline=True, **_OPTIONS)(function))


def _wide_vectors(_: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> Any:
        # llvmlite's own `add` knows no attributes with values.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return numba.void(), generate


wide_vectors: Callable[[], None] = intrinsic(_wide_vectors)
"""Called in a kernel, lets it use 512-bit registers, which LLVM avoids by default."""


class _LanesType(numba.types.Type):  # type: ignore[misc]
    """Numba's type for `Lanes`."""


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _access(emit: Callable[..., Any], result: Any, array: Any, index: Any, *rest: Any) -> Any:
    """An intrinsic that reaches the lanes from `array[index]` on. Bounds are the caller's to keep."""
    if array.dtype not in (numba.float32, numba.int16) or array.layout != "C":
        return None

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        places = zip(cgutils.unpack_tuple(builder, arguments[1]), index, strict=True)
        where = [context.cast(builder, value, kind, numba.intp) for value, kind in places]
        data = context.make_array(array)(context, builder, arguments[0])
        pointer = cgutils.get_item_pointer(context, builder, array, data, where)
        vector = ir.VectorType(context.get_data_type(array.dtype), LANES)
        value = emit(builder, builder.bitcast(pointer, vector.as_pointer()), *arguments[2:])
        return context.get_dummy_value() if result == numba.void else value

    return result(array, index, *rest), generate


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _load(builder: Any, pointer: Any) -> Any:
    values = builder.load(pointer, align=2)
    return values if values.type == _VECTOR else builder.sitofp(values, _VECTOR)


def _prefetch(builder: Any, pointer: Any) -> None:
    to_read, second_level, data = _INT(0), _INT(2), _INT(1)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, to_read, second_level, data)


load: Callable[[NDArray[Any], tuple[Any, ...]], Lanes] = intrinsic(
    lambda _, array, index: _access(_load, _lanes, array, index)
)
store: Callable[[NDArray[Any], tuple[Any, ...], Lanes], None] = intrinsic(
    lambda _, array, index, x: _access(lambda ll, at, x: ll.store(x, at, align=4), numba.void, array, index, x)
)
prefetch: Callable[[NDArray[Any], tuple[Any, ...]], None] = intrinsic(
    lambda _, array, index: _access(_prefetch, numba.void, array, index)
)


def _lanewise(emit: Callable[..., Any], *kinds: Any, wide: bool = False) -> Any:
    """An intrinsic on lanes if any argument is one, else on one float32."""
    result = _lanes if wide or _lanes in kinds else numba.float32

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def convert(value: Any, kind: Any) -> Any:
            if kind != _lanes:
                value = context.cast(builder, value, kind, numba.float32)
            if kind != _lanes and result == _lanes:
                value = builder.insert_element(_VECTOR(None), value, _INT(0))
                value = builder.shuffle_vector(value, value, _integers(value)(None))
            return value

        return emit(builder, *map(convert, arguments, kinds))

    return result(*kinds), generate


def _integers(value: Any) -> Any:
    return ir.VectorType(_INT, LANES) if value.type == _VECTOR else _INT


def _unary(emit: Callable[..., Any]) -> Callable[[Lanes], Lanes]:
    return cast(Callable[..., Any], intrinsic(lambda _, x: _lanewise(emit, x)))


def _binary(emit: Callable[..., Any]) -> Callable[[Lanes, Lanes], Lanes]:
    return cast(Callable[..., Any], intrinsic(lambda _, a, b: _lanewise(emit, a, b)))


def _on_bits(instruction: str) -> Callable[[Lanes, Lanes], Lanes]:
    """An integer instruction, applied to the bits of two floats."""

    def emit(ll: Any, *floats: Any) -> Any:
        bits = (ll.bitcast(value, _integers(value)) for value in floats)
        return ll.bitcast(getattr(ll, instruction)(*bits), floats[0].type)

    return _binary(emit)


def _arithmetic(instruction: str, *symbols: Any) -> None:
    function = _binary(lambda ll, a, b: getattr(ll, instruction)(a, b, flags=["contract"]))
    for symbol in symbols:
        overload(symbol)(lambda a, b: (lambda a, b: function(a, b)) if _lanes in (a, b) else None)


def _across(combine: Callable[..., Any]) -> Callable[[Lanes], np.float32]:
    """All the lanes as one float."""

    def generate(_: Any, ll: Any, __: Any, arguments: Any) -> Any:
        x, half = arguments[0], LANES
        while half := half // 2:
            x = combine(ll, x, ll.shuffle_vector(x, x, _integers(x)([n ^ half for n in range(LANES)])))
        return ll.extract_element(x, _INT(0))

    return cast(Callable[..., Any], intrinsic(lambda _, x: (numba.float32(x), generate)))


def _llvm(name: str) -> Callable[..., Any]:
    """One of LLVM's own functions, on lanes or a float. With no NaN to allow for, it is one instruction."""

    def emit(ll: Any, *values: Any) -> Any:
        kind = values[0].type
        call = _call(ll, f"llvm.{name}.{f'v{LANES}' if kind == _VECTOR else ''}f32", kind, *values)
        call.fastmath.add("nnan")
        return call

    return emit


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv)
spread: Callable[[Any], Lanes] = intrinsic(lambda _, x: _lanewise(lambda ll, x: x, x, wide=True))
larger, smaller = _binary(_llvm("maxnum")), _binary(_llvm("minnum"))
largest, total = _across(_llvm("maxnum")), _across(lambda ll, a, b: ll.fadd(a, b))
bits_and, bits_or, _bits_plus, _bits_minus, _bits_left = map(_on_bits, ("and_", "or_", "add", "sub", "shl"))
_bits_to_number = _unary(lambda ll, x: ll.sitofp(ll.bitcast(x, _integers(x)), x.type))
_number_to_bits = _unary(lambda ll, x: ll.bitcast(ll.fptosi(x, _integers(x)), x.type))
_rounded = _unary(_llvm("rint"))


@inline
def from_bits(bits: int) -> np.float32:
    """The float32 that has the same bits as the integer `bits`."""
    return np.int32(bits).view(np.float32)


@inline
def exp32(x: Lanes) -> Lanes:
    """The exponential of a vector or a float, to a relative error of 1e-5.

    The result is clamped to about e^±60, because denormal numbers would slow whatever follows.
    """
    twos = smaller(larger(x * np.float32(1 / _LN2), -86), 86)
    whole = _rounded(twos)
    f = twos - whole
    tail = np.float32(0.24024745) + f * (np.float32(0.05591786) + f * np.float32(0.00957010))
    power = np.float32(0.99999926) + f * (np.float32(0.69312181) + f * tail)
    return _bits_plus(power, _bits_left(_number_to_bits(whole), from_bits(23)))


@inline
def log32(x: Lanes) -> Lanes:
    """The natural logarithm of a vector or a float, to an absolute error of 1e-5, for positive normal numbers."""
    twos = bits_and(_bits_minus(x, np.sqrt(0.5)), from_bits(-(2**23)))
    mantissa = _bits_minus(x, twos)  # between √½ and √2
    s = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    series = s * (np.float32(2) + s * s * (np.float32(2 / 3) + s * s * np.float32(0.41)))
    return _bits_to_number(twos) * np.float32(_LN2 / 2**23) + series


def whole_lanes(count: int) -> int:
    """`count` rounded up to a whole number of vectors on any processor."""
    return -(-count // MOST_LANES) * MOST_LANES


register_jitable(whole_lanes)


@inline
def aligned(shape: tuple[int, ...]) -> NDArray[Any]:
    """An array of float32 zeros that begins on a cache line, as a vector that straddles two loads at half speed."""
    size = 1
    for length in shape:
        size *= length
    memory = np.zeros(size + 16, np.float32)
    start = -np.int64(memory.ctypes.data) % 64 // 4
    return memory[start : start + size].reshape(shape)
