"""The review page. On loopback anyone may read it; pictures, buttons and any other address need the link's token."""

import hmac
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from edge_novelty.client import Client
from edge_novelty.errors import NoveltyError
from edge_novelty.review.rendering import STATIC, templates
from novelty_streams.errors import StreamError
from novelty_streams.sockets import is_loopback

Page = Callable[[Request], Response]
_MOST_FINDINGS, _MOST_PLACES = 50, 1000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class _Review:
    def __init__(self, client: Client, token: str, port: int, on_loopback: bool) -> None:
        self._client, self._token, self._on_loopback = client, token, on_loopback
        self._cookie = f"edge-novelty-{port}"

    def _is_token(self, text: str | None) -> bool:
        return hmac.compare_digest((text or "").encode(), self._token.encode())

    def _trusted(self, request: Request) -> bool:
        return self._is_token(request.cookies.get(self._cookie))

    def _admits(self, request: Request, private: bool) -> bool:
        # Another site cannot add a header without asking first, and is never told yes.
        if request.method == "POST" and request.headers.get("x-requested-with") != "review":
            return False
        # A site that points its own name at 127.0.0.1 still sends that name as the host.
        local = self._on_loopback and is_loopback(request.url.hostname or "")
        return self._trusted(request) or (local and not private)

    def route(self, path: str, page: Page, private: bool = False, method: str = "GET") -> Route:
        def guarded(request: Request) -> Response:
            if path == "/" and self._is_token(request.query_params.get("token")):
                response: Response = RedirectResponse("/", 303)
                response.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
            elif not self._admits(request, private):
                response = PlainTextResponse("Open the link that `edge-novelty view` printed.", 403)
            else:
                try:
                    response = page(request)
                except (NoveltyError, StreamError) as error:
                    response = PlainTextResponse(str(error), 409)
            response.headers.update(_HEADERS)
            return response

        return Route(path, guarded, methods=[method])

    def state(self, request: Request) -> Response:
        status, findings, places = (self._client.call(name) for name in ("status", "findings", "places"))
        listed = [
            each | {name: f"/findings/{quote(each['id'])}/{name}.jpg" for name in ("then", "now")} for each in findings
        ]
        context = {"status": status, "findings": listed[:_MOST_FINDINGS], "places": places[-_MOST_PLACES:]}
        return HTMLResponse(templates.get_template("state.html").render(**context, trusted=self._trusted(request)))

    def live(self, _: Request) -> Response:
        return _jpeg(self._client.call("live"))

    def picture(self, request: Request) -> Response:
        return _jpeg(self._client.call("pictures", finding=request.path_params["id"]).get(request.path_params["which"]))

    def accept(self, request: Request) -> Response:
        self._client.call("accept", finding=request.path_params["id"])
        return Response(status_code=204)

    def mode(self, request: Request) -> Response:
        self._client.call("mode", mode=request.path_params["mode"])
        return Response(status_code=204)


def _jpeg(data: bytes | None) -> Response:
    return Response(data, media_type="image/jpeg") if data else Response(status_code=204)


def _file(name: str) -> Page:
    return lambda _: FileResponse(STATIC / name)


def _listen(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    try:
        family = socket.AF_INET6 if "[" in host else socket.AF_INET
        return socket.create_server((host.strip("[]") or "127.0.0.1", int(port)), family=family)
    except (OSError, OverflowError, ValueError):
        raise NoveltyError(
            f"Cannot serve at {address}. Give --listen a free HOST:PORT, such as 127.0.0.1:8557."
        ) from None


def serve(client: Client, address: str) -> None:
    client.call("status")
    listener, token = _listen(address), secrets.token_urlsafe(24)
    host, port = listener.getsockname()[:2]
    review = _Review(client, token, port, is_loopback(host))
    routes = [
        review.route("/", _file("index.html")),
        *(review.route(f"/{name}", _file(name)) for name in ("review.css", "review.js")),
        review.route("/state", review.state),
        review.route("/live.jpg", review.live, private=True),
        review.route("/findings/{id}/{which}.jpg", review.picture, private=True),
        review.route("/findings/{id}/accept", review.accept, private=True, method="POST"),
        review.route("/mode/{mode}", review.mode, private=True, method="POST"),
    ]
    name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    print(f"http://{name}:{port}/?token={token}", flush=True)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(Starlette(routes=routes), log_level="warning", timeout_graceful_shutdown=1)).run(
            [listener]
        )
