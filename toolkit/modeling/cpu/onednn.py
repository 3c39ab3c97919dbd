"""oneDNN's C interface, version 3, for NumPy arrays of float32, or of uint16 that holds bfloat16.

An array's axes are always batch, channels, space; its strides say how it lies in memory.
"""

import ctypes
import math
import threading
import weakref
from collections.abc import Mapping
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from toolkit.modeling.cpu.checked import open_checked_library

BFLOAT16 = np.uint16

# Constants of dnnl_types.h, which stay the same throughout version 3.
_CPU = _ANY_FORMAT = _IN_ORDER = _USER_SCRATCHPAD = 1
_QUERY_ARGUMENT = 255
_AVX512_BF16 = 0xE7
_TYPE_BY_SIZE = {2: 2, 4: 3}

_ALIGNMENT = 64
# Kernels are shared, and each keeps its arguments' addresses while it runs.
_running = threading.RLock()


class Arg(IntEnum):
    """The roles of a kernel's arguments."""

    SRC = 1
    SRC_1 = 2
    DST = 17
    WEIGHTS = 33
    BIAS = 41
    MEAN = 49
    VARIANCE = 50
    SCALE = 51
    SHIFT = 52
    WORKSPACE = 64
    SCRATCHPAD = 80
    DIFF_SRC = 129
    DIFF_DST = 145
    DIFF_WEIGHTS = 161
    DIFF_BIAS = 169
    DIFF_SCALE = 255
    DIFF_SHIFT = 256


class Layout(NamedTuple):
    """A shape, and strides in elements. Without strides, the kernel picks the fastest layout."""

    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    itemsize: int = 4


class Spec(NamedTuple):
    """A call of `dnnl_<kind>_primitive_desc_create`, less its engine and attributes, which also keys the cache."""

    kind: str
    arguments: tuple[Any, ...]
    # Steps fused onto the end: an element-wise algorithm with its parameter, or None to add what the target held.
    then: tuple[tuple[int, float] | None, ...] = ()


class _Binding(ctypes.Structure):
    _fields_ = (("role", ctypes.c_int), ("memory", ctypes.c_void_p))


@cache
def library() -> Any:
    """None where Paddle's own kernels must do the work."""
    if (dnnl := open_checked_library()) is None:
        return None
    dnnl.dnnl_primitive_desc_query_md.restype = ctypes.c_void_p
    dnnl.dnnl_memory_desc_get_size.restype = ctypes.c_size_t
    return dnnl


def has_bfloat16() -> bool:
    """Whether this CPU multiplies bfloat16 in hardware; oneDNN's emulation is slower than float32."""
    return library() is not None and library().dnnl_get_effective_cpu_isa() & _AVX512_BF16 == _AVX512_BF16


def aligned(size: int) -> np.ndarray:
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    start = -address(raw) % _ALIGNMENT
    return raw[start : start + size]


def channels_last(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """An uninitialised array in the layout that needs no conversion between kernels."""
    flat: np.ndarray = aligned(np.dtype(dtype).itemsize * math.prod(shape)).view(dtype)
    return flat.reshape(shape[0], *shape[2:], shape[1]).transpose(0, -1, *range(1, len(shape) - 1))


def layout(array: np.ndarray) -> Layout:
    return Layout(array.shape, tuple(stride // array.itemsize for stride in array.strides), array.itemsize)


def copy(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Copy between two layouts, which may differ in type."""
    _reorder(layout(source), layout(target)).execute({Arg.SRC: source, Arg.DST: target})
    return target


@lru_cache(maxsize=2048)
def kernel(spec: Spec) -> "Kernel":
    arguments = [_argument(value) for value in spec.arguments]
    return Kernel(_create(f"{spec.kind}_primitive_desc", _engine(), *arguments, _attributes(spec.then)))


class Kernel:
    """One operation, compiled for one set of shapes."""

    def __init__(self, descriptor: ctypes.c_void_p) -> None:
        self.descriptor = descriptor
        self._primitive = _create("primitive", descriptor)
        self._slots: dict[Arg, tuple[ctypes.c_void_p, int]] = {}
        self._conversions: dict[tuple[Arg, Layout], Kernel | None] = {}

    def __call__(self, inputs: Mapping[Arg, np.ndarray], outputs: Mapping[Arg, np.ndarray]) -> None:
        """Run, converting each array to or from the layout that the kernel chose."""
        buffers = {role: self.packed(role, array) for role, array in inputs.items()}
        converts = {role: self._conversion(role, array, inward=False) for role, array in outputs.items()}
        buffers |= {role: self.buffer(role) if converts[role] else array for role, array in outputs.items()}
        self.execute(buffers)
        for role, convert in converts.items():
            if convert:
                convert.execute({Arg.SRC: buffers[role], Arg.DST: outputs[role]})

    def packed(self, role: Arg, array: np.ndarray) -> np.ndarray:
        """An input in the layout and type that the kernel chose, as `execute` needs it."""
        if (convert := self._conversion(role, array, inward=True)) is None:
            return array
        buffer = self.buffer(role)
        convert.execute({Arg.SRC: array, Arg.DST: buffer})
        return buffer

    def buffer(self, role: Arg) -> np.ndarray:
        """Bytes for an argument whose layout only the kernel knows."""
        return aligned(self._slot(role)[1])

    def execute(self, buffers: Mapping[Arg, np.ndarray]) -> None:
        dnnl, buffers = library(), {**buffers, Arg.SCRATCHPAD: self.buffer(Arg.SCRATCHPAD)}
        with _running:
            bindings = []
            for role, array in buffers.items():
                memory, size = self._slot(role)
                if array.nbytes < size and max(np.multiply(array.shape, array.strides)) < size:  # A slice has gaps.
                    raise ValueError(f"{role.name} has {array.nbytes} bytes, and the kernel needs {size}")
                if size:
                    check(dnnl.dnnl_memory_set_data_handle(memory, ctypes.c_void_p(address(array))), "bind")
                    bindings.append(_Binding(role, memory))
            packed = (_Binding * len(bindings))(*bindings)
            check(dnnl.dnnl_primitive_execute(self._primitive, _stream(), len(bindings), packed), "run")
            check(dnnl.dnnl_stream_wait(_stream()), "finish")

    def _wanted(self, role: Arg) -> ctypes.c_void_p:
        return ctypes.c_void_p(library().dnnl_primitive_desc_query_md(self.descriptor, _QUERY_ARGUMENT, role))

    def _slot(self, role: Arg) -> tuple[ctypes.c_void_p, int]:
        if role not in self._slots:
            size = library().dnnl_memory_desc_get_size(self._wanted(role))
            memory = _create("memory", self._wanted(role), _engine(), None) if size else ctypes.c_void_p()
            self._slots[role] = memory, size
        return self._slots[role]

    def _conversion(self, role: Arg, array: np.ndarray, inward: bool) -> "Kernel | None":
        if role == Arg.WORKSPACE:
            return None
        key = role, layout(array)
        if key not in self._conversions:
            ends = [_describe(key[1]), self._wanted(role)]
            same = library().dnnl_memory_desc_equal(*ends)
            self._conversions[key] = None if same else _reorder_between(*(ends if inward else ends[::-1]))
        return self._conversions[key]


@lru_cache(maxsize=256)
def _reorder(source: Layout, target: Layout) -> Kernel:
    return _reorder_between(_describe(source), _describe(target))


def _reorder_between(source: ctypes.c_void_p, target: ctypes.c_void_p) -> Kernel:
    return Kernel(_create("reorder_primitive_desc", source, _engine(), target, _engine(), _attributes(())))


def _argument(value: Any) -> Any:
    if isinstance(value, Spec):
        return kernel(value).descriptor
    if isinstance(value, Layout):
        return _describe(value)
    if isinstance(value, tuple):
        return (ctypes.c_int64 * 12)(*value)
    return ctypes.c_float(value) if isinstance(value, float) else value


def _describe(memory: Layout) -> ctypes.c_void_p:
    form, order = ("tag", _ANY_FORMAT) if memory.strides is None else ("strides", _argument(memory.strides))
    shape, number = _argument(memory.shape), _TYPE_BY_SIZE[memory.itemsize]
    return _create("memory_desc", len(memory.shape), shape, number, order, variant=f"_with_{form}")


def _attributes(then: tuple[tuple[int, float] | None, ...]) -> ctypes.c_void_p:
    dnnl, attributes = library(), _create("primitive_attr")
    # oneDNN's own scratch memory would tie a kernel to the thread that made it.
    check(dnnl.dnnl_primitive_attr_set_scratchpad_mode(attributes, _USER_SCRATCHPAD), "configure")
    if then:
        steps = _create("post_ops")
        for step in then:
            if step is None:
                check(dnnl.dnnl_post_ops_append_sum(steps, _argument(1.0), 0, 0), "configure")
            else:
                algorithm, parameters = step[0], map(ctypes.c_float, (step[1], 0))
                check(dnnl.dnnl_post_ops_append_eltwise(steps, algorithm, *parameters), "configure")
        check(dnnl.dnnl_primitive_attr_set_post_ops(attributes, steps), "configure")
    return attributes


@cache
def _engine() -> ctypes.c_void_p:
    return _create("engine", _CPU, ctypes.c_size_t(0))


@cache
def _stream() -> ctypes.c_void_p:
    return _create("stream", _engine(), _IN_ORDER)


def _create(kind: str, *arguments: Any, variant: str = "") -> ctypes.c_void_p:
    """A new oneDNN object, which is destroyed with its handle."""
    handle = ctypes.c_void_p()
    check(getattr(library(), f"dnnl_{kind}_create{variant}")(ctypes.byref(handle), *arguments), f"create a {kind}")
    family = "primitive_desc" if kind.endswith("primitive_desc") else kind
    destroy = getattr(library(), f"dnnl_{family}_destroy")
    weakref.finalize(handle, destroy, ctypes.c_void_p(handle.value)).atexit = False
    return handle


def address(array: np.ndarray) -> int:
    return int(array.ctypes.data)


def check(status: int, action: str) -> None:
    if status:
        raise RuntimeError(
            f"oneDNN could not {action} (status {status}). Set REELKIT_ONEDNN=0 to use Paddle's own kernels."
        )
