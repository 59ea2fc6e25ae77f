"""Large arrays reach the workers through one temporary file. Each worker maps it, so they all share one copy."""

import mmap
from dataclasses import dataclass, field
from pathlib import Path
from pickle import PickleBuffer

LEAST_SHARED_BYTES = 2**20  # A smaller array is sent as quickly as it is stored.
ALIGNMENT = 64  # bytes: a cache line, which suits every type


@dataclass(frozen=True)
class SharedArrays:
    """The out-of-band buffers of a pickle."""

    file: Path
    spans: list[slice] = field(default_factory=list)

    def store_if_large(self, buffer: PickleBuffer) -> bool:
        """A pickler's `buffer_callback`: True leaves the buffer in the pickle."""
        data = buffer.raw()
        if data.nbytes < LEAST_SHARED_BYTES:
            return True
        with self.file.open("ab") as file:
            file.write(bytes(-file.tell() % ALIGNMENT))
            self.spans.append(slice(file.tell(), file.tell() + data.nbytes))
            file.write(data)
        return False

    def mapped(self) -> list[memoryview]:
        """Whatever a worker writes to them stays its own."""
        if not self.spans:
            return []
        with self.file.open("rb") as file:
            whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return [whole[span] for span in self.spans]
