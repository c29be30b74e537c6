"""Keeping Ctrl-C out of the code with which numba returns an array.

That code looks up the array's class through a Python function, and does not check for an
exception. Python handles a pending signal in the first Python function that it enters, so Ctrl-C
during a kernel is raised just there. It then becomes a SystemError, is lost, or leaves a hole in a
tuple of arrays, which crashes the interpreter.

Here the same look-up goes behind `functools.cache`, which is written in C. After the first call it
enters no Python function, so the signal waits until the kernel has returned. This holds for all
the code that numba loads from then on, PyTensor's functions included.
"""

from functools import cache

from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.serialize import _numba_unpickle

_look_up = cache(_numba_unpickle)

# numba's own C function keeps the first Python function that it finds, so it must be replaced too.
_CALLER = f"""
@format = private constant [4 x i8] c"NNN\\00"
declare ptr @PyLong_FromVoidPtr(ptr)
declare ptr @PyBytes_FromStringAndSize(ptr, i64)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)

define ptr @pbdn_unpickle(ptr %data, i32 %size, ptr %sha1) {{
  %length = sext i32 %size to i64
  %address = call ptr @PyLong_FromVoidPtr(ptr %data)
  %pickled = call ptr @PyBytes_FromStringAndSize(ptr %data, i64 %length)
  %digest = call ptr @PyBytes_FromStringAndSize(ptr %sha1, i64 20)
  %found = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
    ptr inttoptr (i64 {id(_look_up)} to ptr), ptr @format, ptr %address, ptr %pickled, ptr %digest)
  ret ptr %found
}}
"""


@cache
@global_compiler_lock
def install() -> object:
    """Link numba's code to our look-up, and return the library that must stay alive for it."""
    codegen = cpu_target.target_context.codegen()  # making the context links numba's own look-up
    library = codegen.create_library("interrupts")
    module = binding.parse_assembly(_CALLER)
    module.triple = binding.get_process_triple()
    library.add_llvm_module(module)
    binding.add_symbol("numba_unpickle", library.get_pointer_to_function("pbdn_unpickle"))
    return library
