"""The port forward, against an API server that knows one token at a time, and a Pod that echoes."""

import json
import socket
import time
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from anyio.from_thread import start_blocking_portal

from daskboot.cluster.kubernetes import forward


class ApiServer:
    def __init__(self, config):
        self.config = config
        self.token = "first"
        self.n_refusals = 0

    @asynccontextmanager
    async def serving(self):
        application = web.Application(middlewares=[self.authenticate])
        application.router.add_get("/version/", self.version)
        application.router.add_get("/api/v1/namespaces/team/pods/pod/portforward", self.echo)
        runner = web.AppRunner(application, shutdown_timeout=0.01)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        yield
        await runner.cleanup()

    def give_user(self, token):
        config = {
            "clusters": [{"name": "a", "cluster": {"server": self.url}}],
            "users": [{"name": "a", "user": {"token": token}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "current-context": "a",
        }
        self.config.write_text(json.dumps(config))

    @web.middleware
    async def authenticate(self, request, handler):
        if request.headers["Authorization"] == f"Bearer {self.token}":
            return await handler(request)
        self.n_refusals += 1
        return web.json_response({"message": "Unauthorized"}, status=401)

    async def version(self, request):
        return web.json_response({"gitVersion": "v1.34.0"})

    async def echo(self, request):
        link = web.WebSocketResponse()
        await link.prepare(request)
        for channel in (b"\0", b"\1"):
            await link.send_bytes(channel + int(request.query["ports"]).to_bytes(2, "little"))
        async for message in link:
            await link.send_bytes(message.data)
        return link


@pytest.fixture
def server(tmp_path, monkeypatch):
    server = ApiServer(tmp_path / "config")
    monkeypatch.setenv("KUBECONFIG", str(server.config))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(server.serving()):
        server.give_user("first")
        yield server


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=20)


def echoes(connection):
    connection.sendall(b"hello")
    return connection.recv(5) == b"hello"


def test_an_expired_token_is_renewed_and_open_connections_live_on(server):
    with forward.forwarded("team", "pod", 8786) as port, connect(port) as old:
        assert echoes(old)
        server.token = "second"
        server.give_user("second")
        with connect(port) as new:
            assert echoes(new)
        assert echoes(old)
    assert server.n_refusals == 1


def test_a_lasting_refusal_closes_the_connection_after_a_few_paced_attempts(server, monkeypatch):
    monkeypatch.setattr(forward, "PAUSES", (0, 0.2))
    server.token = "another"
    began = time.monotonic()
    with forward.forwarded("team", "pod", 8786) as port, connect(port) as connection:
        assert connection.recv(1) == b""
    assert time.monotonic() - began >= 0.2
    assert 2 <= server.n_refusals <= 8  # kr8s makes four requests to sign in.
