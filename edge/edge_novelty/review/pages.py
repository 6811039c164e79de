"""What the console answers at each address: parts of the page, pictures, reports and commands."""

import json
from functools import partial
from typing import Any, get_args
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response

from edge_novelty import commands
from edge_novelty.errors import NoveltyError
from edge_novelty.review.access import Access
from edge_novelty.review.feed import Feed, Site
from edge_novelty.review.headline import headline
from edge_novelty.review.listing import Query, listing
from edge_novelty.review.rendering import STATIC, templates
from edge_novelty.review.report import FORMATS, render_report
from novelty_models.kinds import Kind

_COMMANDS = ("accept", "false_alarm", "ignore", "ignore_area", "note", "undo", "name")
_DAEMON_COMMANDS = ("pause", "resume", "mode", "pass_start", "pass_end")


def _picture_url(memory_id: str, *path: str, **query: object) -> str:
    """With the memory in it, as another memory gives the same ids to other things."""
    return "/pictures/" + "/".join(quote(each, safe="") for each in (memory_id, *path)) + ".jpg?" + urlencode(query)


def _jpeg(data: bytes | None) -> Response:
    return Response(data, media_type="image/jpeg") if data else FileResponse(STATIC / "no-picture.svg")


class Pages:
    def __init__(self, feed: Feed, access: Access) -> None:
        self._feed, self._access = feed, access

    def _render(self, name: str, request: Request, site: Site, **context: Any) -> Response:
        shared = {"trusted": self._access.trusts(request), "picture": partial(_picture_url, site.memory_id)}
        return HTMLResponse(templates.get_template(name).render(site=site, **shared, **context))

    def _site(self) -> Site:
        return self._feed.site(self._feed.contact())

    def shell(self, request: Request) -> Response:
        return self._render(
            "console.html", request, Site(), kinds=get_args(Kind), most_note=commands.MOST_NOTE_CHARACTERS
        )

    def state(self, request: Request) -> Response:
        site = self._feed.site(contact := self._feed.contact())
        return self._render("state.html", request, site, contact=contact, headline=headline(contact, site))

    def board(self, request: Request) -> Response:
        site, query = self._site(), Query.model_validate(dict(request.query_params))
        passes = self._feed.read("passes", last=query.passes, memory_id=site.memory_id) if query.passes else site.passes
        return self._render("board.html", request, site, query=query, listing=listing(site, query), passes=passes)

    def finding(self, request: Request) -> Response:
        """With the sighting asked for, or else the latest that has a picture."""
        path, asked = request.path_params, request.query_params
        finding = self._feed.read("history", finding=path["id"], memory_id=path["memory"])
        pictured = [each for each in finding["sightings"] if each["box"]]
        chosen = [each for each in pictured if f"{each['pass']}-{each['state']}" == asked.get("sighting")]
        context = {"finding": finding, "sighting": (chosen or pictured or [None])[-1]}
        return self._render("finding.html", request, self._site(), most_note=commands.MOST_NOTE_CHARACTERS, **context)

    def place(self, request: Request) -> Response:
        site, path = self._site(), request.path_params
        for place in site.places:
            if (place["place"], site.memory_id) == (path["id"], path["memory"]):
                return self._render("place.html", request, site, place=place)
        raise NoveltyError("That place is no longer on the map.")

    def live(self, _: Request) -> Response:
        if not (snapshot := self._feed.contact().is_live and self._feed.read("snapshot")):
            return Response(status_code=204)
        return Response(snapshot["jpeg"], media_type="image/jpeg", headers={"X-Age": str(snapshot["age_s"])})

    def finding_picture(self, request: Request) -> Response:
        path, asked = request.path_params, request.query_params
        sighting = {name: asked[name] for name in ("pass", "state") if name in asked}
        return _jpeg(
            self._feed.read("picture", finding=path["id"], which=path["which"], memory_id=path["memory"], **sighting)
        )

    def place_picture(self, request: Request) -> Response:
        path, small = request.path_params, "small" in request.query_params
        return _jpeg(self._feed.read("place_picture", place=path["id"], thumbnail=small, memory_id=path["memory"]))

    def report(self, request: Request) -> Response:
        number, suffix = request.path_params["number"], f".{request.path_params['format']}"
        if suffix not in FORMATS:
            return Response(status_code=404)
        read = partial(self._feed.read, memory_id=request.path_params["memory"])
        # The page states its own policy, as it must when it is saved.
        headers = {"Content-Security-Policy": "frame-ancestors 'none'"}
        headers["Content-Disposition"] = (
            f'{"inline" if suffix == ".html" else "attachment"}; filename="pass-{number}{suffix}"'
        )
        return Response(
            render_report(read, number, suffix, self._feed.floor), media_type=FORMATS[suffix], headers=headers
        )

    def command(self, request: Request) -> Response:
        asked = commands.parse(json.loads(request.state.body))
        if asked.command not in (*_COMMANDS, *_DAEMON_COMMANDS) or not asked.memory_id:
            raise NoveltyError("The console has no such command.")
        arguments = asked.model_dump(by_alias=True, exclude_unset=True, exclude={"command", "token"})
        return JSONResponse(self._feed.change(asked.command, **arguments))
