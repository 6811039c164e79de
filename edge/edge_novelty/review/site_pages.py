"""What the site's page answers at each address."""

import json
from collections import Counter
from typing import Any, get_args

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from edge_novelty import commands, wording
from edge_novelty.errors import NoveltyError
from edge_novelty.fleet.overview import Overview, Robot
from edge_novelty.review.access import Access
from edge_novelty.review.feed import Site
from edge_novelty.review.headline import Headline, trouble
from edge_novelty.review.listing import Query, listing
from edge_novelty.review.occupancy import OccupancyMap
from edge_novelty.review.plan import Plan
from edge_novelty.review.rendering import templates
from edge_novelty.wording import counted
from novelty_models.kinds import Kind

_ID = "site"  # where a robot's console has its memory's id


def _condition(robot: Robot) -> Headline:
    assert robot.health
    findings = counted(robot.health.open_findings, "open finding")
    if not robot.is_online:
        return Headline("fault", "Not in touch", "It is off, or out of range.")
    if found := trouble(robot.health.model_dump(), findings):
        return found
    if robot.health.fleet not in (None, "connected", "catching up"):
        return Headline("warning", "Not sharing fully", robot.health.fleet)
    return Headline("clear", "Learning the route" if robot.health.mode == "learn" else "Watching", f"{findings}.")


def _headline(overview: Overview, conditions: list[Headline]) -> Headline:
    if problem := overview.board.link_problem:
        if problem in ("connecting", "catching up"):
            return Headline("warning", "Waiting for the broker", f"{problem.capitalize()}.")
        return Headline("fault", "There is no link to the broker", f"This page is out of date: {problem}.")
    if not conditions:
        advice = "Check mqtt.site, and that this user may read its topics."
        return Headline("warning", "No robot has reported to this site", advice)
    still_open = sum(each["state"] == "open" for each in overview.findings())
    tones = Counter(each.tone for each in conditions)
    robots = f"{tones['clear']} of {counted(len(conditions), 'robot')} at work."
    if still_open:
        return Headline("attention", counted(still_open, "finding needs", "findings need") + " attention", robots)
    return Headline("clear" if tones["clear"] == len(conditions) else "warning", "No open findings", robots)


class SitePages:
    def __init__(self, overview: Overview, access: Access, floor: OccupancyMap | None) -> None:
        self._overview, self._access, self._floor = overview, access, floor
        self._drawn: tuple[list[object], Plan] = [], Plan([])

    def _render(self, name: str, request: Request, **context: Any) -> Response:
        shared = {"trusted": self._access.trusts(request), "name": self._overview.site, "id": _ID}
        return HTMLResponse(templates.get_template(name).render(**shared, **context))

    def _plan(self, robots: list[Robot]) -> Plan:
        routes = {each.name: each.route for each in robots if each.route and each.route.paths}
        if list(routes.items()) != self._drawn[0]:
            paths = [{"place": name, "paths": route.paths} for name, route in routes.items()]
            self._drawn = list(routes.items()), Plan(paths, self._floor)
        return self._drawn[1]

    def shell(self, request: Request) -> Response:
        return self._render("site.html", request, kinds=get_args(Kind), states=[*wording.STATES.items()])

    def state(self, request: Request) -> Response:
        overview, query = self._overview, Query.model_validate(dict(request.query_params))
        robots = overview.robots()
        conditions = [_condition(each) for each in robots]
        return self._render(
            "site_state.html",
            request,
            headline=_headline(overview, conditions),
            is_away=bool(overview.board.link_problem),
            problem=overview.problem,
            robots=list(zip(robots, conditions, strict=True)),
            plan=self._plan(robots),
            listing=listing(Site(_ID, overview.findings()), query),
        )

    def command(self, request: Request) -> Response:
        asked = commands.parse(json.loads(request.state.body))
        if not isinstance(asked, commands.Decide):
            raise NoveltyError("The site's page has no such command.")
        uids = [asked.finding] if isinstance(asked.finding, str) else asked.finding
        return JSONResponse({"findings": [self._overview.decide(asked.command, uid) for uid in uids]})
