"""Numba decorators, and a thread pool that follows ``torch.get_num_threads()``.

Numba's own ``parallel=True`` can abort in a forked loader worker, or when two Python threads
call it at once. Plain threads over kernels that release the GIL do neither.
"""

import logging
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any

import torch
from numba import carray, extending, njit, types
from numba.core import event

_jit: Any = njit
intrinsic: Any = extending.intrinsic  # Its declared type keeps an argument that it removes.

# Approximate wake-up latency of a pool thread.
_NANOSECONDS_PER_THREAD = 150_000


class _CompileLogger(event.Listener):
    """Logs each kernel that is not in Numba's cache, since compiling it takes seconds."""

    def on_start(self, compile_event: Any) -> None:
        dispatcher = compile_event.data["dispatcher"]
        if (
            str(dispatcher.py_func.__module__).startswith("lndm_pyg")
            and "nogil" in dispatcher.targetoptions
        ):
            logging.getLogger("lndm_pyg").info(
                "compiling %s, once for this installation", dispatcher.__name__
            )

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompileLogger())


def inlined(function: Callable[..., Any] | None = None, *, allocates: bool = False) -> Any:
    """Compile a kernel's helper. Unless it ``allocates``, it does no reference counting."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": allocates}
    return _jit(function, forceinline=True, error_model="numpy", **options)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile ``function`` to release the GIL, and cache it if any cache location is writable."""
    options = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    try:
        return _jit(function, cache=True, **options)
    except RuntimeError:
        return _jit(function, **options)


@intrinsic
def _cast_to_pointer(_: Any, address: Any) -> Any:
    pointer = types.CPointer(types.float32)
    return pointer(address), lambda context, builder, _, values: builder.inttoptr(
        values[0], context.get_value_type(pointer)
    )


@inlined(allocates=True)  # Numba requires this of a function that returns a new array.
def view_points(address: int, size: int, dims: int) -> Any:
    """View the memory of a contiguous float32 tensor as an array ``[size, dims]``."""
    return carray(_cast_to_pointer(address), (size, dims))


@cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """Return one pool per ``process_id``, since a fork does not inherit threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="lndm")


def parallel_for(
    function: Callable[..., None],
    count: int,
    *args: Any,
    estimated_nanoseconds: float,
    chunks_per_thread: int = 4,
) -> None:
    """Call ``function(start, last, *args)`` on ranges that cover ``range(count)``.

    Args:
        estimated_nanoseconds: Approximate single-thread cost. Small jobs run on the calling thread.
        chunks_per_thread: More chunks balance uneven work better.
    """
    thread_count = min(
        torch.get_num_threads(), count, int(estimated_nanoseconds // _NANOSECONDS_PER_THREAD)
    )
    if thread_count <= 1:
        function(0, count, *args)
        return
    step = -(-count // (thread_count * chunks_per_thread))
    starts = iter(range(0, count, step))

    def run_chunks() -> None:
        for start in starts:
            function(start, min(start + step, count), *args)

    futures = []
    with suppress(RuntimeError):  # The pool accepts no work after the main thread has exited.
        for _ in range(thread_count - 1):
            futures.append(_get_thread_pool(os.getpid()).submit(run_chunks))
    run_chunks()
    for future in futures:
        if not future.cancel():
            future.result()
