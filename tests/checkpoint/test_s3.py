# ruff: noqa: F811
"""A run on a real S3 server is interrupted at each of its requests in turn."""

import os
import re
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest
from pyarrow import fs
from sklearn.linear_model import Ridge

from daskboot import bias_variance, load
from tests.helpers import friedman, terms
from tests.servers.s3 import s3, s3_server  # noqa: F401

pytestmark = pytest.mark.system

X, y = friedman(30)
REQUEST = re.compile(rb"(GET|PUT|POST|HEAD|DELETE) /")
REFUSAL = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
# It extends the checkpoint on each line of its input, and lives on after an interruption as a notebook does.
RUNNER = """
import signal, sys
import daskboot
from sklearn.linear_model import Ridge
from tests.helpers import friedman
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
for url in sys.stdin:
    try:
        daskboot.bias_variance(Ridge(), *friedman(30), n_resamples=5, checkpoint=url.strip())
        print("finished", flush=True)
    except (KeyboardInterrupt, SystemExit, daskboot.CheckpointError) as error:
        print(type(error).__name__, flush=True)
"""


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.upstream) as upstream, suppress(OSError):
            while True:
                source = select.select([self.request, upstream], [], [])[0][0]
                if not (data := source.recv(2**16)):
                    return
                if source is self.request and REQUEST.match(data) and not self.server.admits():
                    self.request.sendall(REFUSAL)
                    return
                (upstream if source is self.request else self.request).sendall(data)


@contextmanager
def relay_to(endpoint):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        relay.upstream = ("127.0.0.1", int(endpoint.rpartition(":")[2]))
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay
        relay.shutdown()


@pytest.mark.parametrize("harm", [signal.SIGINT, signal.SIGTERM, "cut off"], ids=str)
def test_no_interruption_costs_more_than_the_last_save(s3, tmp_path, harm):
    """To the store, a process that is cut off for good is one that was killed."""
    expected = {size: terms(bias_variance(Ridge(), X, y, n_resamples=size)) for size in (3, 5)}
    bias_variance(Ridge(), X, y, n_resamples=3, checkpoint=tmp_path)
    found = set()
    with relay_to(os.environ["AWS_ENDPOINT_URL"]) as relay:
        environment = os.environ | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.server_address[1]}"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            [sys.executable, "-c", RUNNER], env=environment, cwd=Path(__file__).parents[2], **pipes
        ) as runner:

            def extend(url, harmed_at):
                requests = count()

                def admits():
                    number = next(requests)
                    if number == harmed_at and harm != "cut off":
                        runner.send_signal(harm)
                    return harm != "cut off" or number < harmed_at

                relay.admits = admits
                print(url, file=runner.stdin, flush=True)
                return runner.stdout.readline().strip(), next(requests) > harmed_at

            for request in count():
                url = f"{s3.url}/{request}"
                fs.copy_files(str(tmp_path), f"{s3.path}/{request}", destination_filesystem=s3.filesystem)
                _, was_harmed = extend(url, request)
                left = load(url)
                assert terms(left) == pytest.approx(expected[left.n_resamples])
                found.add(left.n_resamples)
                assert extend(url, 10**6)[0] == "finished"
                assert terms(load(url)) == pytest.approx(expected[5])
                if not was_harmed:
                    break
    assert request > 20
    assert found == {3, 5}
