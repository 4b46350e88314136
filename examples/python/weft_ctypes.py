"""A small binding of weft's C API. NumPy arrays cross it by DLPack, with no copy.

Needs NumPy 2.1 or later. Make a Weft before importing it: NumPy loads the system's
C++ runtime, which may be too old for weft.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Mapping
from ctypes import byref, c_char_p, c_double, c_int64, c_size_t, c_void_p
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

# The names that DLPack gives a capsule before and after its tensor is taken.
FRESH = b"dltensor_versioned"
USED = b"used_dltensor_versioned"

capsule_new = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
capsule_rename = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, c_char_p)(
    ("PyCapsule_SetName", ctypes.pythonapi)
)


class WeftError(RuntimeError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Feed(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("tensor", c_void_p))


class TrainingOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("loss", c_char_p),
        ("optimizer", c_char_p),
        ("learning_rate", c_double),
    )


class ExecutorOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("devices", c_char_p),
        ("reduce", c_char_p),
        ("threads", c_int64),
        ("timeout_seconds", c_double),
    )


class Handle:
    """One of the API's handles, which is freed with this object."""

    def __init__(self, pointer: c_void_p, free: Any) -> None:
        self._as_parameter_ = pointer
        weakref.finalize(self, free, pointer)


class Exported:
    """What numpy.from_dlpack takes, once."""

    def __init__(self, managed: c_void_p) -> None:
        self.capsule = capsule_new(managed, FRESH, None)

    def __dlpack__(self, **_: object) -> object:
        return self.capsule


class Weft:
    def __init__(self, library: str = "libweft.so.0") -> None:
        self.api = ctypes.CDLL(library)
        self.api.weft_error_message.restype = c_char_p
        self.api.weft_program_input.restype = c_char_p

    def call(self, function: str, *arguments: object) -> None:
        if status := self.api[f"weft_{function}"](*arguments):
            raise WeftError(
                status, self.api.weft_error_message().decode(errors="replace")
            )

    def make(self, kind: str, function: str, *arguments: object) -> Handle:
        """Calls a function whose last argument receives a handle of this kind."""
        pointer = c_void_p()
        self.call(function, *arguments, byref(pointer))
        return Handle(pointer, self.api[f"weft_{kind}_free"])

    def lend(self, array: np.ndarray) -> Handle:
        capsule = array.__dlpack__(max_version=(1, 0))
        managed = c_void_p(capsule_pointer(capsule, FRESH))
        tensor = self.make("tensor", "tensor_from_dlpack", managed)
        capsule_rename(capsule, USED)  # weft now calls the deleter.
        return tensor

    def array(self, tensor: Handle) -> np.ndarray:
        import numpy as np

        managed = c_void_p()
        self.call("tensor_to_dlpack", tensor, byref(managed))
        return np.from_dlpack(Exported(managed))

    def feeds(self, arrays: Mapping[str, np.ndarray]) -> tuple[Any, c_size_t]:
        tensors = {name.encode(): self.lend(array) for name, array in arrays.items()}
        feeds: Any = (Feed * len(tensors))(
            *(Feed(name, tensor._as_parameter_) for name, tensor in tensors.items())
        )
        feeds.tensors = tensors  # They must last as long as the list.
        return feeds, c_size_t(len(tensors))

    def parse(self, text: str) -> Handle:
        return self.make("program", "program_parse", text.encode())

    def input(self, program: Handle, index: int) -> str:
        return self.api.weft_program_input(program, c_size_t(index)).decode()

    def training(
        self, model: Handle, examples: Mapping[str, np.ndarray], loss: str, rate: float
    ) -> Handle:
        options = TrainingOptions(
            ctypes.sizeof(TrainingOptions), loss.encode(), b"sgd", rate
        )
        pointer = c_void_p()
        self.call(
            "program_make_training",
            model,
            *self.feeds(examples),
            byref(options),
            byref(pointer),
            None,
        )
        return Handle(pointer, self.api.weft_program_free)

    def scope(self) -> Handle:
        return self.make("scope", "scope_create")

    def get(self, scope: Handle, name: str) -> np.ndarray:
        return self.array(self.make("tensor", "scope_get", scope, name.encode()))

    def set(self, scope: Handle, name: str, value: np.ndarray) -> None:
        self.call("scope_set", scope, name.encode(), self.lend(value))

    def executor(self, program: Handle, scope: Handle, devices: str) -> Handle:
        options = ExecutorOptions(ctypes.sizeof(ExecutorOptions), devices.encode())
        return self.make("executor", "executor_create", program, scope, byref(options))

    def run(self, executor: Handle, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        """Takes a step, and returns the program's first output."""
        step = self.make(
            "step", "executor_run", executor, *self.feeds(arrays), None, c_size_t(0)
        )
        return self.array(self.make("tensor", "step_result", step, c_size_t(0)))
