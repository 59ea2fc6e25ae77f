"""A port on loopback that leads to a Pod's, through the API server and with its authentication.

kr8s's own forward answers an expired token by trying the same token again, for ever and without a pause.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from uuid import uuid4

import httpx
import kr8s
import kr8s.asyncio
from anyio.from_thread import start_blocking_portal
from httpx_ws import AsyncWebSocketSession, HTTPXWSException

PAUSES = (0.0, 0.1, 1.0, 3.0)  # before each attempt to connect. The second is quick, for a token that has expired.
CHUNK_BYTES = 2**20
DATA_CHANNEL = b"\x00"  # Each message starts with its channel. Channel 1 reports errors.
_BROKEN = (HTTPXWSException, httpx.HTTPError, kr8s.ServerError, kr8s.APITimeoutError, OSError, ValueError)


@contextmanager
def forwarded(namespace: str, pod: str, port: int) -> Iterator[int]:
    """The port on this machine. Any local user can connect, so the server in the Pod must check who has."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(_PortForward(namespace, pod, port).listening()) as local_port,
    ):
        yield local_port


class _PortForward:
    def __init__(self, namespace: str, pod: str, port: int) -> None:
        self._namespace = namespace
        self._url = f"pods/{pod}/portforward?ports={port}"
        self._api: kr8s.asyncio.Api | None = None

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[int]:
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        with closing(server):
            yield server.sockets[0].getsockname()[1]

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(asyncio.CancelledError):  # The forward ends by cancelling its tasks.
            for pause in PAUSES:
                await asyncio.sleep(pause)
                connected = False
                try:
                    self._api = self._api or await _sign_in()
                    async with self._api.open_websocket(namespace=self._namespace, url=self._url) as socket:
                        connected = True
                        await _relay(socket, reader, writer)
                except* _BROKEN:
                    self._api = None
                if connected:  # A stream that broke half-way cannot be taken up again.
                    return


async def _sign_in() -> kr8s.asyncio.Api:
    """A new Api, with the credentials as they are now. To renew an Api's credentials would close its connections.

    kr8s keeps one Api for each set of arguments. The default namespace can be any, as each request names its own.
    """
    return await kr8s.asyncio.api(namespace=uuid4().hex)


async def _relay(socket: AsyncWebSocketSession, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Copy both ways until either side ends."""
    directions = [asyncio.create_task(_send(reader, socket)), asyncio.create_task(_receive(socket, writer))]
    try:
        await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for direction in directions:
            direction.cancel()
        await asyncio.gather(*directions, return_exceptions=True)


async def _send(reader: asyncio.StreamReader, socket: AsyncWebSocketSession) -> None:
    while data := await reader.read(CHUNK_BYTES):
        await socket.send_bytes(DATA_CHANNEL + data)


async def _receive(socket: AsyncWebSocketSession, writer: asyncio.StreamWriter) -> None:
    opened = set()
    while True:
        message = await socket.receive_bytes()
        channel = message[:1]
        if channel not in opened:  # A channel's first message only repeats the port.
            opened.add(channel)
        elif channel == DATA_CHANNEL:
            writer.write(message[1:])
            await writer.drain()
        else:
            return
