"""The web server of the review page. Only this machine can reach it, and only with its token."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from aiohttp import web
from pydantic import ValidationError, validate_call

from fuzzydist.errors import FuzzydistError
from fuzzydist.review.desk import Desk
from fuzzydist.review.pictures import SIDES

USUAL_PORT = 8377  # a browser keeps a page's settings by port
_HOSTS = ("127.0.0.1", "localhost")  # with any port, so that a tunnel works
_MOST_BYTES = 8 << 20
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # the token is in the address
    "X-Content-Type-Options": "nosniff",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def listening_socket(port: int | None) -> socket.socket:
    """Without a `port`, take the usual one, or any if that is in use."""
    try:
        return socket.create_server(("127.0.0.1", USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listening_socket(0)
        raise FuzzydistError(f"Cannot listen on port {port}: {error.strerror}. Name another --port.") from error


@contextmanager
def serving(desk: Desk, listening: socket.socket) -> Iterator[str]:
    """Serve in another thread, and yield the page's address."""
    token, loop = secrets.token_urlsafe(24), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    runner = web.AppRunner(_application(desk, token), access_log=None, shutdown_timeout=1)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        asyncio.run_coroutine_threadsafe(web.SockSite(runner, listening).start(), loop).result()
        yield f"http://127.0.0.1:{listening.getsockname()[1]}/?token={token}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def _application(desk: Desk, token: str) -> web.Application:
    requests = {name: validate_call(getattr(desk, name)) for name in desk.REQUESTS}

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            refusal = _refusal(request, token)
            response = await handler(request) if refusal is None else refusal
        except FuzzydistError as error:
            response = _text(409, str(error))
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    async def page(_: web.Request) -> web.Response:
        return web.Response(body=await _in_thread(desk.page), content_type="text/html", charset="utf-8")

    async def image(request: web.Request) -> web.Response:
        key, side = request.match_info["digest"], SIDES.get(request.match_info["size"])
        if side is None or key not in desk.pictures.uris:
            return _text(404, "This is no image of the job.")
        content = await _in_thread(partial(desk.pictures.jpeg, key, side))
        # A digest names one picture for good.
        return web.Response(body=content, content_type="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})

    async def call(request: web.Request) -> web.Response:
        if (method := requests.get(request.match_info["name"])) is None:
            return _text(404, "There is no such request.")
        try:
            arguments = dict(await request.json())
        except (ValueError, TypeError, LookupError, RecursionError):
            return _text(400, "Expected a JSON object.")
        try:
            return web.json_response(
                await _in_thread(partial(method, **{str(key): each for key, each in arguments.items()}))
            )
        except ValidationError as error:
            problem = error.errors()[0]
            return _text(400, f"{problem['loc'][0]!a}: {problem['msg']}.")

    application = web.Application(middlewares=[guarded], client_max_size=_MOST_BYTES)
    application.add_routes(
        [web.get("/", page), web.get("/image/{size}/{digest}", image), web.post("/api/{name}", call)]
    )
    return application


def _refusal(request: web.Request, token: str) -> web.Response | None:
    """Another site's name may be made to resolve to this machine, and another site's page may send a request here."""
    host = request.headers.get("Host", "")
    if (host.rpartition(":")[0] or host) not in _HOSTS:
        return _text(403, "This server answers only as 127.0.0.1 or localhost.")
    if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        return _text(403, "This server answers only its own page.")
    if not secrets.compare_digest(request.query.get("token", "").encode(errors="replace"), token.encode()):
        return _text(403, "Open the address that `fuzzydist review` has printed, with its token.")
    return None


def _text(status: int, message: str) -> web.Response:
    return web.Response(status=status, text=message)


async def _in_thread(function: Callable[[], Any]) -> Any:
    return await asyncio.get_running_loop().run_in_executor(None, function)
