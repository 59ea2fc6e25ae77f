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
SCRIPT = Path(__file__).with_suffix(".sh")


@dataclass(frozen=True)
class Folder:
    url: str  # s3://bucket/folder
    path: str  # bucket/folder
    filesystem: fs.S3FileSystem
    secret: str = SECRET


def environment(endpoint):
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """The environment in which pyarrow finds the server, and a filesystem on it."""
    folder, ports = tmp_path_factory.mktemp("s3"), free_ports(8)
    endpoint = f"http://127.0.0.1:{ports[0]}"
    variables = environment(endpoint)
    with open(folder / "log", "w") as log:
        command = ["bash", SCRIPT, folder, *map(str, ports)]
        server = subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log)
    try:
        filesystem = writable(endpoint, lambda: server.poll() is None)
        assert filesystem, f"The S3 server did not start:\n{(folder / 'log').read_text()[-2000:]}"
        yield variables, filesystem
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An empty folder on the server, with the credentials in the environment."""
    variables, filesystem = s3_server
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    path = f"{BUCKET}/{uuid.uuid4().hex}"
    return Folder(f"s3://{path}", path, filesystem)


def writable(endpoint, is_running):
    """The port opens some seconds before an object can be stored."""
    filesystem = fs.S3FileSystem(
        access_key=KEY, secret_key=SECRET, region="us-east-1", endpoint_override=endpoint, allow_bucket_creation=True
    )
    deadline = time.monotonic() + 90
    while is_running() and time.monotonic() < deadline:
        try:
            filesystem.create_dir(BUCKET)
            with filesystem.open_output_stream(f"{BUCKET}/ready") as stream:
                stream.write(b"ready")
            return filesystem
        except OSError:
            time.sleep(0.3)
    return None
