"""Numba decorators, and the row operations that the compiled kernels share.

Kernels process one image row at a time, as a float32 array (3, W) with one plane per channel.
Numba vectorizes short loops over such planes into SIMD instructions.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache

from uie_cli.code_hash import compute_code_hash
from uie_cli.color.pixels import Pixels

Kernel = TypeVar("Kernel", bound=Callable[..., None])

# A subset of fast math: NaN stays defined, and exact division is faster than its approximation.
_FAST_MATH_FLAGS = {"contract", "nsz"}
jit_inline = njit(nogil=True, fastmath=_FAST_MATH_FLAGS, forceinline=True, error_model="numpy")

# Kernels use this type for constants too: one float64 operand would halve the SIMD width.
Float32 = np.float32
ZERO, HALF, ONE = Float32(0), Float32(0.5), Float32(1)


class _OptionalCache(FunctionCache):
    """Numba's disk cache, except that an I/O error such as a full disk is only a cache miss."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(signature, target_context)  # type: ignore[no-untyped-call]
        return None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compile_result)  # type: ignore[no-untyped-call]


def jit_cached(function: Kernel) -> Kernel:
    """Compile `function` at its first call, and cache the machine code on disk.

    The cache is beside the source file or, if that is read-only, in the user's cache directory.
    If it cannot be written, `function` is compiled again in each process.
    """
    # Numba invalidates its cache only when the function's own file changes. The hash in the name
    # also invalidates it when an imported function changes.
    function.__qualname__ += f"_{compute_code_hash('color', 'media', 'enhance')[:8]}"
    dispatcher = njit(nogil=True, fastmath=_FAST_MATH_FLAGS, error_model="numpy")(function)
    with suppress(RuntimeError):  # no cache directory is writable
        dispatcher._cache = _OptionalCache(function)  # type: ignore[attr-defined,no-untyped-call]
    return cast(Kernel, dispatcher)


# The built-in min and max treat NaN in a way that no single SIMD instruction does.
@jit_inline
def minimum(a: Float32, b: Float32) -> Float32:
    """Return the smaller of `a` and `b`, or `b` if either is NaN."""
    return a if a < b else b


@jit_inline
def maximum(a: Float32, b: Float32) -> Float32:
    """Return the larger of `a` and `b`, or `b` if either is NaN."""
    return a if a > b else b


@jit_inline
def clamp_unit(x: Float32) -> Float32:
    """Clamp `x` to [0, 1]. NaN becomes 0."""
    return minimum(maximum(x, ZERO), ONE)


@jit_cached
def unpack_row(row: Pixels, planes: Pixels, max_value: Float32) -> None:
    """Convert interleaved RGB `row` (3W,) in [0, `max_value`] to `planes` (3, W) in [0, 1]."""
    red, green, blue = planes[0], planes[1], planes[2]
    scale = ONE / max_value
    for i in range(len(red)):
        r = Float32(row[3 * i]) * scale
        g = Float32(row[3 * i + 1]) * scale
        b = Float32(row[3 * i + 2]) * scale
        if row.itemsize == 4:  # only float32 samples can be out of range or NaN
            r, g, b = clamp_unit(r), clamp_unit(g), clamp_unit(b)
        red[i], green[i], blue[i] = r, g, b


@jit_cached
def pack_row(planes: Pixels, row: Pixels, max_value: Float32) -> None:
    """Convert `planes` (3, W) in [0, 1] to interleaved RGB `row` (3W,) in [0, `max_value`]."""
    red, green, blue = planes[0], planes[1], planes[2]
    rounding_offset = HALF if max_value > 1 else ZERO
    for i in range(len(red)):
        row[3 * i] = red[i] * max_value + rounding_offset
        row[3 * i + 1] = green[i] * max_value + rounding_offset
        row[3 * i + 2] = blue[i] * max_value + rounding_offset


@jit_cached
def apply_matrix_to_row(matrix: Pixels, planes: Pixels) -> None:
    """Apply the affine color `matrix` (3, 4) to `planes` (3, W) in place."""
    red, green, blue = planes[0], planes[1], planes[2]
    rr, rg, rb, red_offset = matrix[0]
    gr, gg, gb, green_offset = matrix[1]
    br, bg, bb, blue_offset = matrix[2]
    for i in range(len(red)):
        r, g, b = red[i], green[i], blue[i]
        red[i] = red_offset + rr * r + rg * g + rb * b
        green[i] = green_offset + gr * r + gg * g + gb * b
        blue[i] = blue_offset + br * r + bg * g + bb * b
