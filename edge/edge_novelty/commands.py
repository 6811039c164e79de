"""What an operator can ask of a memory, through a running daemon or without one."""

import time
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from edge_novelty.choices import Mode
from edge_novelty.errors import NoveltyError
from edge_novelty.memory import findings, inspection, log
from edge_novelty.memory.database import Database
from edge_novelty.memory.findings import Anchor, Finding
from edge_novelty.memory.forgetting import forget_place, forget_span
from edge_novelty.memory.pruning import decision
from edge_novelty.memory.store import Memory
from edge_novelty.settings import Area
from novelty_streams.images import encode_image
from novelty_streams.messages import Message

_PLACE = r"^p?[0-9]{1,15}$"


class Command(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)
    token: str | None = None


class Plain(Command):
    command: Literal["status", "findings", "places", "live", "pause", "resume"]


class Replay(Command):
    command: Literal["replay"]
    since: int = Field(ge=0, lt=2**62)


class SetMode(Command):
    command: Literal["mode"]
    mode: Mode


class Pictures(Command):
    command: Literal["pictures"]
    finding: str


class Decide(Command):
    command: Literal["accept", "ignore"]
    finding: str


class IgnoreArea(Command):
    command: Literal["ignore_area"]
    place: str = Field(pattern=_PLACE)
    area: Area


class Forget(Command):
    command: Literal["forget"]
    place: str | None = Field(None, pattern=_PLACE)
    start: float | None = None
    end: float | None = None


Request = Plain | Replay | SetMode | Pictures | Decide | IgnoreArea | Forget
_REQUESTS: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="command")])
PUBLIC = ("status", "findings", "places", "replay")  # these change nothing and show no picture
READING = (*PUBLIC, "pictures")


def parse(request: Message) -> Request:
    try:
        return _REQUESTS.validate_python(request)
    except ValidationError as error:
        problem = error.errors()[0]
        raise NoveltyError(f"Bad command: {' '.join(map(str, problem['loc']))}: {problem['msg'][:300]}.") from None


def read(database: Database, request: Request) -> Any:
    """Answers one of READING."""
    if isinstance(request, Replay):
        return log.replay(database, request.since)
    if isinstance(request, Pictures):
        then, now = findings.then_and_now(database, request.finding)
        return {"then": None if then is None else encode_image(then), "now": encode_image(now)}
    return {"findings": inspection.open_findings, "places": inspection.places, "status": inspection.summary}[
        request.command
    ](database)


def _decide(memory: Memory, request: Decide) -> tuple[Message, list[Message]]:
    finding = next((each for each in memory.findings if each.id == request.finding), None)
    if finding is None:
        raise NoveltyError(f"There is no open finding {request.finding!r}. `edge-novelty control findings` lists them.")
    before, finding.state = finding.state, "accepted" if request.command == "accept" else "ignored"
    messages = [decision(memory, finding, finding.state, time.time())]
    try:
        memory.must_commit(messages, lambda: findings.save(memory.database, finding, memory.pass_number))
    except NoveltyError:
        finding.state = before
        raise
    return {"id": finding.id, "state": finding.state}, messages


def _ignore_area(memory: Memory, request: IgnoreArea) -> tuple[Message, list[Message]]:
    place = int(request.place.removeprefix("p"))
    if not (views := memory.views.index.of_place(place)):
        raise NoveltyError(f"There is no place {request.place}. `edge-novelty control places` lists them.")
    area = Finding(
        "appeared", place, 0, 0, memory.new_finding_id(), "ignored", anchors={views[0]: Anchor(request.area, 0)}
    )
    memory.must_commit([], lambda: findings.save(memory.database, area, memory.pass_number))
    memory.findings.append(area)
    return {"id": area.id, "state": area.state}, []


def change(memory: Memory, request: Decide | IgnoreArea | Forget) -> tuple[Message, list[Message]]:
    """The answer, and the messages to publish."""
    if isinstance(request, Decide):
        return _decide(memory, request)
    if isinstance(request, IgnoreArea):
        return _ignore_area(memory, request)
    if request.place and request.start is None and request.end is None:
        return forget_place(memory, int(request.place.removeprefix("p")), time.time())
    if not request.place and request.start is not None and request.end is not None:
        return forget_span(memory, request.start, request.end, time.time())
    raise NoveltyError("Say what to forget: either a place, or both --from and --to.")
