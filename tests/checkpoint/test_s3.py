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
from sklearn.linear_model import Ridge

from daskboot import bias_variance, load
from tests.helpers import friedman, terms
from tests.servers.s3 import s3, s3_server  # noqa: F401

pytestmark = pytest.mark.system

X, y = friedman(30)
REQUEST = re.compile(rb"(GET|PUT|POST|HEAD|DELETE) /")
REFUSAL = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
# It extends the checkpoint to the size on each line of its input. Like a notebook, it outlives an interruption.
RUNNER = """
import signal, sys
import daskboot
from sklearn.linear_model import Ridge
from tests.helpers import friedman
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
for size in sys.stdin:
    try:
        daskboot.bias_variance(Ridge(), *friedman(30), n_resamples=int(size), engine="refit", checkpoint=sys.argv[1])
        print("finished", flush=True)
    except (KeyboardInterrupt, SystemExit, daskboot.CheckpointError) as error:
        print(type(error).__name__, flush=True)
"""


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.upstream) as upstream, suppress(OSError):
            for end in (self.request, upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([self.request, upstream], [], [])[0][0]
                if not (data := source.recv(2**16)):
                    return
                if source is self.request and (request := REQUEST.match(data)) and not self.server.admits(request[1]):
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


@contextmanager
def runner_behind(relay, url):
    environment = os.environ | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.server_address[1]}"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", RUNNER, url], env=environment, cwd=Path(__file__).parents[2], **pipes
    ) as runner:
        yield runner


@pytest.mark.parametrize("cut_off", [False, True], ids=["signalled", "cut off"])
def test_no_interruption_costs_more_than_the_last_save(s3, cut_off, one_core):
    """To the store, a process that is cut off for good is one that was killed."""
    saved = bias_variance(Ridge(), X, y, n_resamples=3, engine="refit", checkpoint=s3.url).n_resamples
    with relay_to(os.environ["AWS_ENDPOINT_URL"]) as relay, runner_behind(relay, s3.url) as runner:
        for harmed in count():
            requests = []

            def admits(method, harmed=harmed, requests=requests):
                if method != b"HEAD":  # It only leads up to the next request, and so gets no turn of its own.
                    requests.append(method)
                    if len(requests) == harmed + 1 and not cut_off:
                        runner.send_signal([signal.SIGINT, signal.SIGTERM][harmed % 2])
                return not cut_off or len(requests) <= harmed

            relay.admits = admits
            print(saved + 1, file=runner.stdin, flush=True)
            ending = runner.stdout.readline().strip()
            assert ending in (
                ("finished", "CheckpointError") if cut_off else ("finished", "KeyboardInterrupt", "SystemExit")
            )
            left = load(s3.url)
            assert left.n_resamples in (saved, saved + 1)
            saved = left.n_resamples
            if len(requests) <= harmed:
                break
    assert (ending, harmed > 20) == ("finished", True)
    assert terms(left) == pytest.approx(terms(bias_variance(Ridge(), X, y, n_resamples=saved, engine="refit")))
