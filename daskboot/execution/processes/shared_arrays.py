"""Large arrays reach the workers through one file in memory. Each worker maps it, so they all share one copy.

The file has no name, so even a killed process leaves no data behind. Only Linux has such files.
"""

import mmap
import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from pickle import PickleBuffer

CAN_SHARE = hasattr(os, "memfd_create")
LEAST_SHARED_BYTES = 2**20  # A smaller array is sent as quickly as it is mapped.
ALIGNMENT = 64  # bytes: a cache line, which suits every type


@dataclass
class SharedArrays:
    """The out-of-band buffers of a pickle."""

    path: str = ""
    spans: list[slice] = field(default_factory=list)

    def store_if_large(self, resources: ExitStack, buffer: PickleBuffer) -> bool:
        """A pickler's `buffer_callback`: True leaves the buffer in the pickle. `resources` keep the file open."""
        data = buffer.raw()
        if not CAN_SHARE or data.nbytes < LEAST_SHARED_BYTES:
            return True
        if not self.path:
            descriptor = os.memfd_create("daskboot")
            resources.callback(os.close, descriptor)
            self.path = f"/proc/{os.getpid()}/fd/{descriptor}"
        with open(self.path, "ab") as file:
            file.write(bytes(-file.tell() % ALIGNMENT))
            self.spans.append(slice(file.tell(), file.tell() + data.nbytes))
            file.write(data)
        return False

    def mapped(self) -> list[memoryview]:
        """Whatever a worker writes to them stays its own."""
        if not self.spans:
            return []
        with open(self.path, "rb") as file:
            whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return [whole[span] for span in self.spans]
