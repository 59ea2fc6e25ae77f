"""A TCP relay on loopback that counts the bytes which a server sends to each process."""

import socket
import socketserver
import threading
from collections import Counter
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def counting_relay(server_port):
    """The relay's port, and the bytes that it has passed on, by the id of the process that asked for them."""
    received, lock = Counter(), threading.Lock()

    def pump(source, sink, receiver):
        with suppress(OSError):
            while data := source.recv(2**16):
                with lock:
                    received[receiver] += len(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            ends = (self.client_address, self.server.server_address)
            asker = next(each.pid for each in psutil.net_connections("tcp4") if (each.laddr, each.raddr) == ends)
            with socket.create_connection(("127.0.0.1", server_port)) as server:
                threading.Thread(target=pump, args=(self.request, server, "server"), daemon=True).start()
                pump(server, self.request, asker)

    class Relay(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 64

    with Relay(("127.0.0.1", 0), Handler) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay.server_address[1], received
        finally:
            relay.shutdown()
