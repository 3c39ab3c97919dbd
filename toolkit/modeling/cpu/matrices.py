"""Matrix products on oneDNN."""

import ctypes

import numpy as np
from numpy.typing import DTypeLike

from toolkit.modeling.cpu import onednn
from toolkit.modeling.cpu.onednn import Arg, Spec, layout


def pixels(pictures: np.ndarray) -> np.ndarray:
    """A view of channels-last pictures with a row for each pixel."""
    return pictures.transpose(0, 2, 3, 1).reshape(-1, pictures.shape[1])


def as_type(matrix: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    return matrix if matrix.dtype == dtype else onednn.copy(matrix, onednn.channels_last(matrix.shape, dtype))


def multiply(left: np.ndarray, right: np.ndarray, target: np.ndarray, add: bool = False) -> None:
    """Write `left @ right` into `target`, or add it. All may be slices, and the factors transposed or bfloat16."""
    if left.dtype == onednn.BFLOAT16:
        spec = Spec("matmul", (layout(left), layout(right), None, layout(target)), then=(None,) * add)
        onednn.kernel(spec).execute({Arg.SRC: left, Arg.WEIGHTS: right, Arg.DST: target})
        return
    sizes = map(ctypes.c_int64, (*target.shape, left.shape[1]))
    (left_form, *a), (right_form, *b), (_, *c) = map(_for_blas, (left, right, target))
    one, kept = ctypes.c_float(1), ctypes.c_float(add)
    onednn.check(onednn.library().dnnl_sgemm(left_form, right_form, *sizes, one, *a, *b, kept, *c), "multiply")


def _for_blas(matrix: np.ndarray) -> tuple[ctypes.c_char, ctypes.c_void_p, ctypes.c_int64]:
    # NumPy gives an axis of length 1 any stride.
    by_rows = matrix.strides[1] == matrix.itemsize or matrix.shape[1] == 1
    lines = matrix if by_rows else matrix.T
    step = max(lines.strides[0] // matrix.itemsize, lines.shape[1])
    return ctypes.c_char(b"N" if by_rows else b"T"), ctypes.c_void_p(onednn.address(matrix)), ctypes.c_int64(step)
