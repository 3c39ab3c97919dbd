"""Reads pickles of weights and of data, without running them.

`pickle.Unpickler` with a list of allowed classes still lets a file size the memo table, hash a nested key and set the
innards of a NumPy dtype, which can exhaust memory or crash the process. So this follows the opcodes itself, and
knows only numbers, strings, containers and arrays.
"""

import math
import pickletools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

MOST_OPCODES = 2_000_000  # An array takes about 25.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
"""What a damaged pickle may raise."""

_VALUES = re.compile(r"(BIN)?INT[12]?|LONG1?|(BIN)?FLOAT|(SHORT_)?(BIN)?(UNICODE|STRING|BYTES)8?|BYTEARRAY8|NONE")
_CONSTANTS = {"NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLE_SIZES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_NUMERIC_TYPE = re.compile(r"b1|[iu][1248]|f[248]")
_TEXT_TYPE = re.compile(r"[SU][1-9]\d{0,4}")
_KNOWN_CALLS = re.compile(
    r"numpy\.(_?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer)|ndarray|dtype)"
    r"|collections\.OrderedDict|_codecs\.encode|(builtins|__builtin__)\.(tuple|bytes|eval)"
)


class Refused(ValueError):
    """The pickle holds something other than arrays and plain containers."""


@dataclass(frozen=True)
class Call:
    name: str


@dataclass(eq=False)
class Pending:
    """A dtype or an array, which a pickle first makes empty and fills in later."""

    value: np.dtype | np.ndarray | None = None


def unpickle(file: Any, size: int, *, data: bool = False, most_opcodes: int = MOST_OPCODES) -> Any:
    """The object in `file`, with each array as a `Pending`. `file.read(n)` must not reserve more than the file has.

    Unlike weights, `data` may hold arrays of text, and keys that are bytes or whole numbers.
    """
    return Machine(size, data).run(file, most_opcodes)


def filled(value: Any, done: dict[int, Any] | None = None) -> Any:
    """`value` with its arrays in place of each `Pending`. A container that is shared is visited once."""
    if isinstance(value, Pending):
        return value.value
    if isinstance(value, Call):
        raise Refused(f"it holds the function or class {value.name!r}")
    if not isinstance(value, dict | list | tuple):
        return value
    done = {} if done is None else done
    if id(value) not in done and isinstance(value, dict):
        done[id(value)] = {key: filled(item, done) for key, item in value.items()}
    elif id(value) not in done:
        done[id(value)] = [filled(item, done) for item in value]
    return done[id(value)]


class Machine:
    """A format with calls of its own widens `known_calls`, and gives their results in `_result`."""

    known_calls = _KNOWN_CALLS

    def __init__(self, size: int, data: bool) -> None:
        self.data = data
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}
        # Protocol 2 copies each array twice. A file that asks for more is repeating a part of itself.
        self.bytes_left = 2 * size

    def run(self, file: Any, most_opcodes: int = MOST_OPCODES) -> Any:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
            if count > most_opcodes:
                raise Refused(f"it has over {most_opcodes:,} pickle instructions")
            self._step(opcode.name, argument)
        return self.stack.pop()

    def _step(self, name: str, argument: Any) -> None:
        if name in ("PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self.memo[len(self.memo) if argument is None else argument] = self.stack[-1]
        elif name == "MARK":
            self.marks.append(len(self.stack))
        elif name in ("APPEND", "APPENDS"):
            items = self._take(1 if name == "APPEND" else None)
            list.extend(self.stack[-1], items)
        elif name in ("SETITEM", "SETITEMS"):
            items = self._take(2 if name == "SETITEM" else None)
            if not all(isinstance(key, (str, bytes, int) if self.data else str) for key in items[::2]):
                raise Refused("it has a key that is not text")
            dict.update(self.stack[-1], zip(items[::2], items[1::2], strict=True))
        elif name == "BUILD":
            state = self.stack.pop()
            self._fill(self.stack[-1], state)
        elif name not in ("PROTO", "FRAME", "STOP", "READONLY_BUFFER"):
            self.stack.append(self._value(name, argument))

    def _value(self, name: str, argument: Any) -> Any:
        if _VALUES.fullmatch(name) or name in _CONSTANTS:
            return _CONSTANTS.get(name, argument)
        if name in ("GET", "BINGET", "LONG_BINGET"):
            return self.memo[argument]
        if name in ("EMPTY_DICT", "EMPTY_LIST"):
            return {} if name == "EMPTY_DICT" else []
        if name in ("DICT", "LIST") and not self._take(None):  # Protocol 0 starts an empty one in this way.
            return {} if name == "DICT" else []
        if name == "TUPLE" or name in _TUPLE_SIZES:
            return tuple(self._take(_TUPLE_SIZES.get(name)))
        if name in ("GLOBAL", "STACK_GLOBAL"):
            path = ".".join(part[:100] for part in (argument.split(" ", 1) if argument else self._take(2)))
            if not self.known_calls.fullmatch(path):
                raise Refused(f"it asks to run {path!r}")
            return Call(path.rpartition(".")[2])
        if name == "REDUCE":
            call, arguments = self._take(2)
            return self._result(call.name, arguments)
        raise Refused(f"it uses the pickle instruction {name}")

    def _take(self, count: int | None) -> list[Any]:
        """Pop `count` items, or all since the last mark."""
        start = self.marks.pop() if count is None else len(self.stack) - count
        items = self.stack[start:]
        del self.stack[start:]
        return items

    def _result(self, call: str, arguments: Any) -> Any:
        match call, arguments:
            case "_reconstruct", _:
                return Pending()
            case "dtype", (str(code), _, _):
                if not (_NUMERIC_TYPE.fullmatch(code) or (self.data and _TEXT_TYPE.fullmatch(code))):
                    raise Refused(f"it holds an array of type {code[:20]!r}, not of numbers")
                return Pending(np.dtype(code))
            case "_frombuffer", (data, dtype, shape, str(order)):
                return Pending(self._array(shape, dtype, order == "F", data))
            case "scalar", (dtype, data):
                return self._array((), dtype, False, data).item()
            case "encode", (str(text), "latin1"):
                return self._bytes(text)
            case "bytes", ():
                return b""
            case "OrderedDict", ():
                return {}
            case "tuple", ((str(), Pending() as array),):  # paddle.save's form of a tensor: (name, array).
                return array
            case "eval", ("data", {"data": Pending() as array}):  # Its form of a bare DenseTensor.
                return array
        raise Refused(f"it asks to run {call!r}")

    def _fill(self, target: Any, state: Any) -> None:
        match target, state:
            case Pending(value=None), (_, shape, dtype, int(fortran), data):
                target.value = self._array(shape, dtype, bool(fortran), data)
            case Pending(value=np.dtype() as dtype), (_, "<" | ">" | "|" as order, *_):
                target.value = dtype.newbyteorder(order)
            case _:
                raise Refused("it sets the state of something that is not an array")

    def _bytes(self, data: Any) -> bytes:
        self.bytes_left -= len(data)
        if self.bytes_left < 0:
            raise Refused("it expands to more than its own size")
        return data.encode("latin1") if isinstance(data, str) else data

    def _array(self, shape: Any, dtype: Any, fortran: bool, data: Any) -> np.ndarray:
        if not isinstance(dtype.value, np.dtype) or len(shape) > 32 or not all(type(side) is int for side in shape):
            raise Refused("an array's description is malformed")
        flat = np.frombuffer(self._bytes(data), dtype.value)
        if flat.size != math.prod(shape):
            raise Refused("an array's data does not fill its shape")
        return flat.reshape(shape, order="F" if fortran else "C").astype(dtype.value.newbyteorder("="), order="C")
