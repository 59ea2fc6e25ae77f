"""Starting servers for a test, waiting for them, and ending them."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest


@contextmanager
def running(command, log, **how):
    """A process in a group of its own, which is killed on the way out."""
    with open(log, "a") as file:
        process = subprocess.Popen(
            list(map(str, command)),
            **{"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, "start_new_session": True} | how,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def network_namespace(name):
    """A network with nothing but its own loopback, which can neither reach the machine's nor be reached."""
    output("ip", "netns", "add", inside(name)[-1])
    try:
        output(*inside(name), "ip", "link", "set", "dev", "lo", "up")
        yield
    finally:
        output("ip", "netns", "delete", inside(name)[-1])


def inside(name):
    """What to put before a command to run it in that network namespace."""
    return ["ip", "netns", "exec", f"daskboot-{os.getpid()}-{name}"]


def until(condition, what, seconds=120):
    """The first true result. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"Waited in vain for {what}.")
        time.sleep(0.2)
    return result


def output(*command, **how):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **how)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_ports(count):
    return [_reserved_port() for _ in range(count)]


def _reserved_port():
    """A connection that has just ended keeps its port for a minute from all but a server that asks for it by number.

    So the tests in another process cannot take it while the server starts.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]


def certificate(folder):
    """A self-signed certificate for 127.0.0.1, and its key."""
    cert, key = folder / "certificate.pem", folder / "key.pem"
    options = "-x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    output("openssl", "req", *options.split(), "-out", cert, "-keyout", key)
    return cert, key
