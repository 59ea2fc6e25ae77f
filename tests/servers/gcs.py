"""An emulator of Google Cloud Storage on loopback. A test module that wants it imports both `gcs` and `gcs_server`."""

import sys
import uuid
from dataclasses import dataclass

import pytest
from pyarrow import fs

from tests.servers.processes import free_ports, is_listening, running, until

BUCKET = "tests"


@dataclass(frozen=True)
class Folder:
    path: str  # bucket/folder
    port: int

    def url(self, below=""):
        """The login is anonymous, so that pyarrow looks for no credentials."""
        options = f"endpoint_override=127.0.0.1:{self.port}&scheme=http&retry_limit_seconds=5"
        return f"gs://anonymous@{self.path}/{below}?{options}"

    @property
    def filesystem(self):
        return fs.FileSystem.from_uri(self.url())[0]

    def put(self, name, content):
        """Store an object as gsutil and Spark do, with no marker object for its folders."""
        with self.filesystem.open_output_stream(f"{self.path}/{name}", compression=None) as stream:
            stream.write(content)


@pytest.fixture(scope="session")
def gcs_server(tmp_path_factory):
    """The emulator's port."""
    folder = tmp_path_factory.mktemp("gcs")
    (port,) = free_ports(1)
    options = f"start --host 127.0.0.1 --port {port} --in-memory --default-bucket {BUCKET}"
    with running([sys.executable, "-m", "gcp_storage_emulator", *options.split()], folder / "log", cwd=folder):
        until(lambda: is_listening(port), "the GCS emulator")
        yield port


@pytest.fixture
def gcs(gcs_server):
    """An empty folder in the emulator."""
    return Folder(f"{BUCKET}/{uuid.uuid4().hex}", gcs_server)
