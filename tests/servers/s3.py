"""A real S3 server on loopback. A test module that wants it imports both `s3` and `s3_server`."""

import os
import subprocess
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
from pyarrow import fs

from tests.servers.processes import free_ports

KEY, SECRET = "daskboot-test-key", "daskboot-test-secret"
BUCKET = "tests"


@dataclass(frozen=True)
class Folder:
    url: str  # s3://bucket/folder
    path: str  # bucket/folder
    filesystem: fs.S3FileSystem
    secret: str = SECRET


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """The environment in which pyarrow finds the server, and a filesystem on it."""
    folder, ports = tmp_path_factory.mktemp("s3"), free_ports(8)
    environment = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports[0]}",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = ["bash", Path(__file__).with_suffix(".sh"), folder, *map(str, ports)]
    with open(folder / "log", "w") as log:
        server = subprocess.Popen(command, env=os.environ | environment, stdout=log, stderr=log)
    try:
        yield environment, _writable(environment["AWS_ENDPOINT_URL"], server, folder / "log")
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An empty folder on the server, with the credentials in the environment."""
    environment, filesystem = s3_server
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    path = f"{BUCKET}/{uuid.uuid4().hex}"
    return Folder(f"s3://{path}", path, filesystem)


def _writable(endpoint, server, log):
    """The port opens some seconds before an object can be stored."""
    filesystem = fs.S3FileSystem(
        access_key=KEY, secret_key=SECRET, region="us-east-1", endpoint_override=endpoint, allow_bucket_creation=True
    )
    deadline = time.monotonic() + 90
    while server.poll() is None and time.monotonic() < deadline:
        try:
            filesystem.create_dir(BUCKET)
            with filesystem.open_output_stream(f"{BUCKET}/ready") as stream:
                stream.write(b"ready")
            return filesystem
        except OSError:
            time.sleep(0.3)
    pytest.fail(f"The S3 server did not start:\n{log.read_text()[-2000:]}")
