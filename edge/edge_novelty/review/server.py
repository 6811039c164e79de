"""Serves the operator's console."""

import logging
import socket
from collections.abc import Callable
from contextlib import closing, suppress

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from edge_novelty.client import Client
from edge_novelty.errors import NoveltyError
from edge_novelty.fleet.overview import Overview
from edge_novelty.review.access import Access
from edge_novelty.review.feed import Feed
from edge_novelty.review.occupancy import OccupancyMap
from edge_novelty.review.pages import Pages
from edge_novelty.review.rendering import STATIC
from edge_novelty.review.site_pages import SitePages
from edge_novelty.settings import MqttSettings
from novelty_streams.control import MOST_COMMAND_BYTES, NoAnswerError
from novelty_streams.errors import StreamError

Page = Callable[[Request], Response]
Addresses = tuple[dict[str, Page], dict[str, Page], Page]  # public pages, private ones, and what takes commands
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_log = logging.getLogger(__name__)


async def _answer(page: Page, request: Request) -> Response:
    request.state.body = b""
    async for part in request.stream():
        request.state.body += part
        if len(request.state.body) > MOST_COMMAND_BYTES:
            return PlainTextResponse("That is too much at once.", 413)
    try:
        return await run_in_threadpool(page, request)
    except NoAnswerError:
        return PlainTextResponse("The robot is not answering.", 503)
    except (NoveltyError, StreamError) as error:
        return PlainTextResponse(str(error), 409)
    except ValueError:  # not JSON, or not a query that the page makes
        return PlainTextResponse("The request is malformed.", 400)


def _route(access: Access, path: str, page: Page, private: bool = False, method: str = "GET") -> Route:
    async def guarded(request: Request) -> Response:
        if not (response := access.welcome(request)):
            refusal = PlainTextResponse("Open the link that `edge-novelty view` printed.", 403)
            response = await _answer(page, request) if access.admits(request, private) else refusal
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return Route(path, guarded, methods=[method])


def _file(name: str) -> Page:
    return lambda _: FileResponse(STATIC / name)


def _console(feed: Feed, access: Access) -> Addresses:
    pages = Pages(feed, access)
    public: dict[str, Page] = {
        "/": pages.shell,
        "/state": pages.state,
        "/board": pages.board,
        "/findings/{memory}/{id}": pages.finding,
        "/places/{memory}/{id}": pages.place,
    }
    private: dict[str, Page] = {
        "/live.jpg": pages.live,
        "/pictures/{memory}/findings/{id}/{which}.jpg": pages.finding_picture,
        "/pictures/{memory}/places/{id}.jpg": pages.place_picture,
        "/reports/{memory}/{number:int}.{format}": pages.report,
    }
    return public, private, pages.command


def _site(overview: Overview, access: Access, floor: OccupancyMap | None) -> Addresses:
    pages = SitePages(overview, access, floor)
    return {"/": pages.shell, "/state": pages.state}, {}, pages.command


def _application(addresses: Addresses, access: Access, floor: OccupancyMap | None) -> Starlette:
    public, private, command = addresses
    public |= {f"/static/{each.name}": _file(each.name) for each in STATIC.iterdir()}
    private["/floor.png"] = lambda _: (
        Response(floor.png, media_type="image/png") if floor else Response(status_code=404)
    )
    routes = [
        *(_route(access, path, page) for path, page in public.items()),
        *(_route(access, path, page, private=True) for path, page in private.items()),
        _route(access, "/command", command, private=True, method="POST"),
    ]
    return Starlette(routes=routes, middleware=[Middleware(GZipMiddleware, compresslevel=2)])


def _listen(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    try:
        family = socket.AF_INET6 if "[" in host else socket.AF_INET
        return socket.create_server((host.strip("[]") or "127.0.0.1", int(port)), family=family)
    except (OSError, OverflowError, ValueError):
        raise NoveltyError(
            f"Cannot serve at {address}. Give --listen a free HOST:PORT, such as 127.0.0.1:8557."
        ) from None


def serve(client: Client, address: str, floor: OccupancyMap | None = None) -> None:
    """A daemon that is not up yet is waited for. Anything else that is wrong is refused at once."""
    client.settle_identity()
    feed = Feed(client, floor)
    if problem := feed.contact().problem:
        if not isinstance(problem, NoAnswerError):
            raise problem
        _log.warning("%s The page will wait for it.", problem)
    _run(address, lambda access: _console(feed, access), floor)


def serve_site(mqtt: MqttSettings, address: str, floor: OccupancyMap | None = None) -> None:
    """A broker that is away is waited for."""
    overview = Overview(mqtt)
    with closing(overview.board):
        _run(address, lambda access: _site(overview, access, floor), floor)


def _run(address: str, addresses: Callable[[Access], Addresses], floor: OccupancyMap | None) -> None:
    listener = _listen(address)
    host, port = listener.getsockname()[:2]
    access = Access(host, port)
    name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    print(f"http://{name}:{port}/?token={access.token}", flush=True)
    application = _application(addresses(access), access, floor)
    config = uvicorn.Config(application, log_level="warning", timeout_graceful_shutdown=1)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
