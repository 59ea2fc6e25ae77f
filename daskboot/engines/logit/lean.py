"""How the kernels that only other kernels call get compiled."""

from functools import partial

from daskboot.jit import kernel

# They allocate nothing, so numba need not count references to their many array views, which would take a fifth
# of the time. And they have no entry from Python, which would be slow to compile: never call one from there.
lean = partial(kernel, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
