"""Keeping a scheduler's web pages from the other users of its machine."""

import secrets
from typing import Any

from distributed import Scheduler, SchedulerPlugin, Worker
from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest
from tornado.routing import Router
from tornado.web import Application, RequestHandler


class PrivateDashboard(SchedulerPlugin):
    """Only a browser that has followed `link` is shown anything."""

    port: int  # of the scheduler's web server, once it has started

    def __init__(self) -> None:
        self._token = secrets.token_urlsafe()

    async def start(self, scheduler: Scheduler) -> None:
        server = scheduler.http_server
        # A browser sends a host's cookies to all of its ports, so each dashboard has a cookie of its own.
        cookie = f"daskboot-{secrets.token_hex(4)}"
        server.request_callback = _Gate(server.request_callback, cookie, self._token)
        self.port = server.port

    def link(self, port: int) -> str:
        """`port` is the scheduler's own, or a local port that is forwarded to it."""
        return f"http://127.0.0.1:{port}/{self._token}"


def close_web_pages(worker: Worker) -> None:
    """A worker serves web pages even with no dashboard, and has no option to turn them off."""
    worker.http_server.stop()


class _Gate(Router):
    def __init__(self, pages: Router, cookie: str, token: str) -> None:
        self._pages = pages
        self._cookie = cookie
        self._token = token
        self._entrance = Application([("/(.*)", _Entrance, {"cookie": cookie, "token": token})], log_function=id)

    def find_handler(self, request: HTTPServerRequest, **more: Any) -> HTTPMessageDelegate | None:
        shown = request.cookies.get(self._cookie)
        if shown and _same(shown.value, self._token) and request.path != f"/{self._token}":
            return self._pages.find_handler(request, **more)
        return self._entrance.find_handler(request, **more)


class _Entrance(RequestHandler):
    def initialize(self, cookie: str, token: str) -> None:
        self._cookie = cookie
        self._token = token

    def get(self, path: str) -> None:
        if _same(path, self._token):
            self.set_cookie(self._cookie, self._token, httponly=True, samesite="Lax")
            self.redirect("/status")
        else:
            self.send_error(403)


def _same(shown: str, token: str) -> bool:
    return secrets.compare_digest(shown.encode(), token.encode())
