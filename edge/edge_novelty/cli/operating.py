"""Looking after a daemon and its memory."""

import re
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Context, Option, Typer

from edge_novelty.choices import Mode
from edge_novelty.cli import options
from edge_novelty.cli.options import print_result
from edge_novelty.errors import NoveltyError
from novelty_models.kinds import Kind

app, control, memory = Typer(), Typer(no_args_is_help=True), Typer(no_args_is_help=True)
app.add_typer(control, name="control")
passes = Typer(no_args_is_help=True)
control.add_typer(passes, name="pass", help="Begin or end a running daemon's pass.")
app.add_typer(memory, name="memory", help="Show, check, back up, copy or merge memories. A daemon may be running.")

FindingId = Annotated[str, Argument(metavar="FINDING")]
FindingIds = Annotated[list[str], Argument(metavar="FINDING...")]
Area = tuple[float, float, float, float] | None
FloorMap = Annotated[
    Path | None, Option("--map", metavar="FILE.yaml", help="A ROS occupancy map to draw the route on.")
]
StoredMemory = Annotated[Path, Option("--memory", metavar="DIR", help="The folder of the memory.")]


def _unix_seconds(text: str) -> float:
    try:
        return (
            float(text)
            if text.replace(".", "", 1).isdecimal()
            else datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
        )
    except ValueError:
        raise BadParameter("write Unix seconds, a date, or a time such as 2027-03-14T13:00.") from None


def _inclusive(text: str) -> float:
    """A date alone stands for all of that day."""
    return _unix_seconds(f"{text}T23:59:59.999999" if re.fullmatch(r"\d{4}-\d\d-\d\d", text) else text)


@control.callback()
def _choose_daemon(
    context: Context,
    endpoint: options.Control = None,
    folder: options.MemoryFolder = None,
    keys: options.Keys = None,
    token_file: options.TokenFile = None,
) -> None:
    """Command a running daemon, or with --memory one that is stopped."""
    context.obj = endpoint, folder, keys, token_file


def _call(context: Context, command: str, **arguments: Any) -> Any:
    from edge_novelty.client import Client

    return Client(*context.obj).call(command, **arguments)


def _decide(context: Context, command: str, ids: list[str], **arguments: Any) -> None:
    print_result(_call(context, command, finding=ids[0] if len(ids) == 1 else ids, **arguments))


def _add_plain(name: str, summary: str) -> None:
    @control.command(name, help=summary)
    def command(context: Context) -> None:
        print_result(_call(context, name))


_add_plain("status", "Print the daemon's status, or a stopped memory's summary.")
_add_plain("passes", "List the passes, with their summaries.")
_add_plain("places", "List each place's last verdict, and when it was last checked.")
_add_plain("pause", "Drop every frame until `resume`.")
_add_plain("resume", "Go on after `pause`.")


@control.command()
def findings(
    context: Context,
    closed_too: Annotated[bool, Option("--all", help="Also those that are closed or decided.")] = False,
    at: Annotated[str | None, Option(metavar="PLACE", help="A place's id or name.")] = None,
    since: Annotated[float | None, Option(metavar="WHEN", parser=_unix_seconds, help="Last seen since then.")] = None,
    kind: Annotated[Kind | None, Option(help="Only those of this kind.")] = None,
) -> None:
    """List the open findings."""
    print_result(_call(context, "findings", all=closed_too, at=at, since=since, kind=kind))


@control.command()
def history(context: Context, finding: FindingId) -> None:
    """Print a finding with its sightings, decisions and notes."""
    print_result(_call(context, "history", finding=finding))


@passes.command("start")
def _start_pass(context: Context, name: Annotated[str | None, Option(help="What to call it.")] = None) -> None:
    """End the pass under way, and begin another."""
    print_result(_call(context, "pass_start", name=name))


@passes.command("end")
def _end_pass(context: Context) -> None:
    """End the pass, and print its summary."""
    print_result(_call(context, "pass_end"))


@control.command("name")
def _name(context: Context, place: str, name: str) -> None:
    """Name a place. An empty name takes its name away."""
    print_result(_call(context, "name", place=place, name=name))


@control.command()
def false_alarm(context: Context, ids: FindingIds) -> None:
    """Close a finding that is of nothing, and do not raise its like there again."""
    _decide(context, "false_alarm", ids)


@control.command()
def undo(context: Context, ids: FindingIds) -> None:
    """Take back the last decision or note about a finding."""
    _decide(context, "undo", ids)


@control.command()
def note(context: Context, ids: FindingIds, text: str) -> None:
    """Add a note to a finding."""
    _decide(context, "note", ids, text=text)


@control.command("mode")
def _mode(context: Context, mode: Mode) -> None:
    """Change the mode."""
    print_result(_call(context, "mode", mode=mode))


@control.command()
def accept(context: Context, ids: FindingIds) -> None:
    """Make a finding normal from now on."""
    _decide(context, "accept", ids)


@control.command()
def ignore(
    context: Context,
    what: Annotated[list[str], Argument(metavar="FINDING...|PLACE")],
    area: Annotated[
        Area, Option(metavar="LEFT TOP RIGHT BOTTOM", help="With a place: shares of its first view, from 0 to 1.")
    ] = None,
    picture_area: Annotated[
        Area, Option(metavar="LEFT TOP RIGHT BOTTOM", help="With a finding: shares of its `now` picture.")
    ] = None,
) -> None:
    """Never report anything again where a finding is, or in an area of a picture: a screen, say."""
    if not (area or picture_area):
        _decide(context, "ignore", what)
    elif len(what) > 1 or (area and picture_area):
        raise NoveltyError("An area is in one picture. Give one place with --area, or one finding with --picture-area.")
    else:
        print_result(
            _call(context, "ignore_area", area=area or picture_area, **{"place" if area else "finding": what[0]})
        )


@control.command()
def forget(
    context: Context,
    place: Annotated[str | None, Argument(metavar="[PLACE]")] = None,
    start: Annotated[
        float | None,
        Option("--from", metavar="TIME", parser=_unix_seconds, help="A local date or time, or Unix seconds."),
    ] = None,
    end: Annotated[float | None, Option("--to", metavar="TIME", parser=_inclusive)] = None,
    number: Annotated[int | None, Option("--pass", min=1, help="A pass's number.")] = None,
) -> None:
    """Erase a place, a pass or a span of time from the disk."""
    print_result(_call(context, "forget", place=place, start=start, end=end, **{"pass": number}))


@control.command()
def pictures(context: Context, finding: FindingId, out: Annotated[Path, Option(metavar="DIR")] = Path()) -> None:
    """Save a finding's pictures as FINDING.then.jpg and FINDING.now.jpg."""
    fetched = _call(context, "pictures", finding=finding)
    out.mkdir(parents=True, exist_ok=True)
    for name in ("then", "now"):
        if fetched[name]:
            (path := out / f"{finding}.{name}.jpg").write_bytes(fetched[name])
            print(path)


@memory.command()
def show(folder: StoredMemory) -> None:
    """Print what it holds."""
    from edge_novelty.store.inspection import summary
    from edge_novelty.store.memory import open_for_reading

    with open_for_reading(folder) as database:
        print_result(summary(database))


@memory.command()
def check(folder: StoredMemory) -> None:
    """Read every page, picture and event."""
    from edge_novelty.store.inspection import check
    from edge_novelty.store.memory import open_for_reading

    with open_for_reading(folder) as database:
        check(database)
    print(f"The memory in {folder} is whole.")


@memory.command("copy", help="The same as backup: a copy for a second robot.")
@memory.command()
def backup(folder: StoredMemory, destination: Annotated[Path, Argument(help="A new folder.")]) -> None:
    """Make a consistent copy. To restore it, run with --memory DESTINATION."""
    from edge_novelty.store.database import Database, back_up

    with closing(Database(folder)) as database:  # as it is, in whatever format
        back_up(database, destination)
    print(f"Copied {folder} to {destination}.")


@memory.command()
def merge(
    folders: Annotated[list[Path], Argument(metavar="MEMORY MEMORY...")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder.")],
    config: options.Config = None,
) -> None:
    """Join what several robots or cameras learned into a new memory. The inputs are not changed."""
    from edge_novelty.merging.merge import merge
    from edge_novelty.settings import load_settings

    if len(folders) < 2:
        raise NoveltyError("Name two memories or more. For a copy of one, use `memory copy`.")
    print_result(merge(folders, out, load_settings(config)))


@memory.command("filter")
def _filter(
    folder: StoredMemory, out: Annotated[Path, Option(metavar="FILE.png")], kind: options.FilterOption = None
) -> None:
    """Draw the patches that a filter has learned."""
    from edge_novelty.pictures import patch_sheet
    from edge_novelty.settings import load_settings
    from edge_novelty.store import filters
    from edge_novelty.store.memory import open_for_reading
    from novelty_streams.images import write_image

    settings = load_settings(filter=kind)
    with open_for_reading(folder) as database:
        learned = filters.load(database, settings.filter, "calibrated") or filters.load(
            database, settings.filter, "paper"
        )
    if learned is None or not len(prototypes := learned.model.prototypes()):
        raise NoveltyError(
            f"{folder} holds no {settings.filter} filter. The next `run` with it makes one from the stored views."
        )
    write_image(out, patch_sheet(prototypes))
    print_result(learned.model.size)


@app.command()
def view(
    endpoint: options.Control = None,
    folder: options.MemoryFolder = None,
    listen: Annotated[str, Option(metavar="HOST:PORT", help="Where the page is served.")] = "127.0.0.1:8556",
    keys: options.Keys = None,
    token_file: options.TokenFile = None,
    floor_map: FloorMap = None,
    site: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Show the whole site that this settings file's [mqtt] names.")
    ] = None,
) -> None:
    """Serve the operator's console over a running daemon, a stored memory, or a whole site."""
    from edge_novelty.client import Client
    from edge_novelty.review.occupancy import read_occupancy_map
    from edge_novelty.review.server import serve, serve_site
    from edge_novelty.settings import load_settings

    floor = read_occupancy_map(floor_map) if floor_map else None
    if not site:
        serve(Client(endpoint, folder, keys, token_file), listen, floor)
    elif endpoint or folder or keys or token_file:
        raise NoveltyError("--site reads only the broker. Leave out --control, --memory, --keys and --token-file.")
    else:
        serve_site(load_settings(site).mqtt, listen, floor)


@app.command()
def report(
    folder: StoredMemory,
    out: Annotated[Path, Option(metavar="FILE.html|.csv|.json")] = Path("report.html"),
    number: Annotated[int | None, Option("--pass", min=0, help="By default, the last.")] = None,
    floor_map: FloorMap = None,
) -> None:
    """Write one self-contained file about a pass."""
    from edge_novelty.review.occupancy import read_occupancy_map
    from edge_novelty.review.report import write_report

    write_report(folder, out, number or None, read_occupancy_map(floor_map) if floor_map else None)
    print(out)
