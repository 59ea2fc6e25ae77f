from functools import partial

from daskboot.jit import kernel

# For kernels that allocate nothing. Counting references to their many array views would take a fifth of the time.
lean = partial(kernel, _nrt=False)
