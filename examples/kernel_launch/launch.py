"""Four ways to launch a small OpenCL kernel with six scalar arguments."""

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl

LAUNCHES = 20 if os.environ.get("TARE_SMALL") else 1000
SIZE = 16
SOURCE = """
__kernel void advance(__global float *state, float rate, float decay, float bias,
                      int stride, int shift, int mask) {
    int i = get_global_id(0);
    state[i] = state[i] * decay + rate * ((i * stride + shift) & mask) + bias;
}
"""
C_TYPES: dict[type, Any] = {np.float32: ctypes.c_float, np.int32: ctypes.c_int32}
STEPS = [
    (np.float32(0.5), np.float32(0.999), np.float32(step), np.int32(3), np.int32(step), np.int32(7))
    for step in range(LAUNCHES)
]

# PoCL's driver without threads: with a kernel this small, waking them would be most of the work.
os.environ.setdefault("POCL_DEVICES", "basic")
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build()
state = cl.Buffer(context, cl.mem_flags.READ_WRITE, SIZE * 4)
kernel = cl.Kernel(program, "advance")
declared_kernel = cl.Kernel(program, "advance")
declared_kernel.set_scalar_arg_dtypes([None, *map(type, STEPS[0])])

# The C function, from the OpenCL library that pyopencl has loaded.
set_kernel_arg = ctypes.PyDLL(sys.modules["pyopencl._cl"].__file__).clSetKernelArg
set_kernel_arg.argtypes = [ctypes.c_void_p, ctypes.c_uint, ctypes.c_size_t, ctypes.c_void_p]


def set_scalar(index: int, address: int, size: int, handle: int = kernel.int_ptr) -> None:
    if status := set_kernel_arg(handle, index, size, address):
        raise ValueError(f"argument {index} does not fit the kernel: OpenCL error {status}")


def launch_heavy(*scalars: Any) -> None:
    kernel.set_arg(0, state)
    for index, value in enumerate(scalars, 1):
        if not np.issubdtype(type(value), np.number):
            raise TypeError(f"argument {index} is not a NumPy number")
        # `.ctypes` holds the array, and so keeps the address valid until it has been read.
        owner = np.array(value).ctypes
        set_scalar(index, owner.data, value.nbytes)
    cl.enqueue_nd_range_kernel(queue, kernel, (SIZE,), None)


def launch_light(*scalars: Any) -> None:
    kernel.set_arg(0, state)
    for index, value in enumerate(scalars, 1):
        if type(value) not in C_TYPES:
            raise TypeError(f"argument {index} is not a NumPy number")
        owner = C_TYPES[type(value)](value)
        set_scalar(index, ctypes.addressof(owner), value.nbytes)
    cl.enqueue_nd_range_kernel(queue, kernel, (SIZE,), None)


@functools.cache
def kernel_for(*types: type) -> Any:
    """Checks each combination of types once, and has pyopencl pack it from then on."""
    for index, kind in enumerate(types, 1):
        if kind not in C_TYPES:
            raise TypeError(f"argument {index} is not a NumPy number")
    typed = cl.Kernel(program, "advance")
    typed.set_scalar_arg_dtypes([None, *types])
    return typed


def launch_cached(*scalars: Any) -> None:
    kernel_for(*map(type, scalars))(queue, (SIZE,), None, state, *scalars)


def launch_unchecked(*scalars: Any) -> None:
    declared_kernel(queue, (SIZE,), None, state, *scalars)


def train(launch: Callable[..., None]) -> Any:
    """Runs all steps from zero, and returns the state that the device ends with."""
    result = np.zeros(SIZE, np.float32)
    cl.enqueue_copy(queue, state, result)
    for scalars in STEPS:
        launch(*scalars)
    cl.enqueue_copy(queue, result, state)
    return result


heavy = functools.partial(train, launch_heavy)
light = functools.partial(train, launch_light)
cached = functools.partial(train, launch_cached)
reference = functools.partial(train, launch_unchecked)

if __name__ == "__main__":
    for _ in range(200):
        heavy()
