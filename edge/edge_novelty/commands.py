"""What an operator can ask of a memory, through a running daemon or without one."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from edge_novelty.choices import Mode
from edge_novelty.errors import NoveltyError
from edge_novelty.settings import Area
from edge_novelty.store import decisions, forgetting, history, inspection, log
from edge_novelty.store.database import Database
from edge_novelty.store.memory import Memory
from novelty_streams.images import encode_image
from novelty_streams.messages import Message

Name = Annotated[str, Field(max_length=200)]
Number = Annotated[int, Field(ge=0, lt=2**62)]


class Command(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)
    token: str | None = None


class Plain(Command):
    command: Literal["status", "places", "passes", "live", "pause", "resume", "pass_end"]


class ListFindings(Command):
    command: Literal["findings"]
    all: bool = False
    at: Name | None = None
    since: float | None = None


class Replay(Command):
    command: Literal["replay"]
    since: Number


class SetMode(Command):
    command: Literal["mode"]
    mode: Mode


class StartPass(Command):
    command: Literal["pass_start"]
    name: Name | None = None


class Pictures(Command):
    command: Literal["pictures"]
    finding: str


class Decide(Command):
    command: Literal["accept", "ignore", "false_alarm", "undo"]
    finding: str


class IgnoreArea(Command):
    command: Literal["ignore_area"]
    place: Name
    area: Area


class NamePlace(Command):
    command: Literal["name"]
    place: Name
    name: Name


class Forget(Command):
    command: Literal["forget"]
    place: Name | None = None
    number: Number | None = Field(None, alias="pass")
    start: float | None = None
    end: float | None = None


Change = Decide | IgnoreArea | NamePlace | Forget
Request = Plain | ListFindings | Replay | SetMode | StartPass | Pictures | Change
_REQUESTS: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="command")])
PUBLIC = ("status", "findings", "places", "passes", "replay")  # these change nothing and show no picture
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
    if isinstance(request, ListFindings):
        return inspection.list_findings(database, request.all, request.at, request.since)
    if isinstance(request, Pictures):
        then, now = history.then_and_now(database, request.finding)
        return {"then": None if then is None else encode_image(then), "now": encode_image(now)}
    answers = {"places": inspection.list_places, "passes": inspection.list_passes, "status": inspection.summary}
    return answers[request.command](database)


def _selection(database: Database, request: Forget) -> forgetting.Selection:
    match request.place, request.number, request.start, request.end:
        case str(place), None, None, None:
            return forgetting.of_place(database, place)
        case None, int(number), None, None:
            return forgetting.of_pass(number)
        case None, None, float(start), float(end):
            return forgetting.of_span(start, end)
    raise NoveltyError("Say what to forget: a place, --pass, or both --from and --to.")


def change(memory: Memory, request: Change) -> tuple[Message, list[Message]]:
    """The answer, and the messages to publish. A `forget` is complete only after `forgetting.scrub`."""
    if isinstance(request, Forget):
        return forgetting.forget(memory, _selection(memory.database, request))
    if isinstance(request, Decide):
        return decisions.decide(memory, request.finding, request.command)
    place = inspection.place_called(memory.database, request.place)
    if isinstance(request, IgnoreArea):
        return decisions.ignore_area(memory, place, request.area), []
    return decisions.name_place(memory, place, request.name.strip() or None), []
