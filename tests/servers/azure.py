"""Azurite, the emulator of Azure's blob storage, on loopback. A test module imports both `azure` and `azure_server`."""

import base64
import os
import shutil
import uuid

import pytest
from pyarrow import fs

from tests.servers.processes import free_ports, is_listening, running, until

ACCOUNT = "tests"
KEY = base64.b64encode(b"made up for the tests").decode()


@pytest.fixture(scope="session")
def azure_server(tmp_path_factory):
    """A filesystem on the emulator. It is given its key, so that pyarrow looks for no other credentials."""
    if not shutil.which("azurite-blob"):
        pytest.fail("azurite-blob is not on PATH. .ci/servers.sh installs it.")
    (port,) = free_ports(1)
    options = f"--blobHost 127.0.0.1 --blobPort {port} --inMemoryPersistence --skipApiVersionCheck --disableTelemetry"
    folder = tmp_path_factory.mktemp("azure")
    environment = os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
    with running(["azurite-blob", *options.split()], folder / "log", cwd=folder, env=environment):
        until(lambda: is_listening(port), "Azurite")
        where = {f"{service}_storage_authority": f"127.0.0.1:{port}" for service in ("blob", "dfs")}
        yield fs.AzureFileSystem(
            ACCOUNT, account_key=KEY, blob_storage_scheme="http", dfs_storage_scheme="http", **where
        )


@pytest.fixture
def azure(azure_server, monkeypatch):
    """The URL of an empty folder. A URL cannot hold the key, so checkpoints are handed the filesystem itself."""
    container = uuid.uuid4().hex
    azure_server.create_dir(container)
    monkeypatch.setattr("daskboot.checkpoint.folder.locate", lambda url: (azure_server, url.removeprefix("abfs://")))
    return f"abfs://{container}/run"
