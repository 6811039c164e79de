"""Measuring accuracy on one's own data, and speed on one's own device."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from edge_novelty.cli import options
from edge_novelty.cli.options import needing_extra, print_result

app, evaluate = Typer(), Typer(no_args_is_help=True)
app.add_typer(evaluate, name="evaluate", help="Score a stage on labelled data.")

Learn = Annotated[Path, Option(metavar="SRC", help="A recording of the first pass.")]
Inspect = Annotated[Path, Option(metavar="SRC", help="A recording of the second pass.")]
_STAGES = {
    "decode": "Decode a JPEG",
    "glance": "Gate, saliency and filter",
    "look": "A look at a revisited place",
    "encode": "  encode",
    "recognise": "  localise",
    "compare": "  register and compare",
    "detect": "  cut and describe",
    "track": "  track",
    "store": "  store and learn",
    "look_cpu": "A look's CPU time",
}


@evaluate.command()
def masks(
    cases: Annotated[Path, Argument(metavar="CASES.jsonl", help="Cases, each with its truth.")],
    predictions: Annotated[Path | None, Option(metavar="DIR", help="Score these files instead of segmenting.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="Draw precision against recall.")] = None,
    engine: options.EngineOption = None,
    sensitivity: options.Sensitivity = None,
    config: options.Config = None,
) -> None:
    """Segmentation: average precision, F1 and accuracy."""
    from edge_novelty.cases import read_cases
    from edge_novelty.segmenting import Segmenter
    from edge_novelty.tools.evaluation.masks import plot_curves
    from edge_novelty.tools.evaluation.suites import score_engine, score_files

    listed = read_cases(cases)
    scores = (
        score_files(listed, predictions)
        if predictions
        else score_engine(listed, Segmenter(config, engine=engine, sensitivity=sensitivity))
    )
    print_result(summary := scores.summary())
    if plot:
        with needing_extra("plots"):
            plot_curves({f"AP {summary['ap']}": scores.curve()}, plot)


@evaluate.command()
def patches(
    learn: Learn,
    inspect: Inspect,
    truth: Annotated[
        Path, Option(metavar="DIR|FILE.json", help="Masks named as the inspected frames, or a patrol's truth.")
    ],
    filter: options.FilterOption = None,
    preset: Annotated[Literal["calibrated", "paper"] | None, Option(help="Whose thresholds to use.")] = None,
    pictures: Annotated[Path | None, Option(metavar="DIR", help="Draw each frame's salient points.")] = None,
    config: options.Config = None,
) -> None:
    """The patch filter: contingency table, chi-squared, Cramér's V and the uncertainty coefficient."""
    from edge_novelty.settings import load_settings
    from edge_novelty.tools.evaluation.recordings import score_patches

    if pictures:
        pictures.mkdir(parents=True, exist_ok=True)
    print_result(
        score_patches(learn, inspect, truth, load_settings(config, filter=filter, filter_preset=preset), pictures)
    )


@evaluate.command()
def places(
    learn: Learn,
    inspect: Inspect,
    within: Annotated[int, Option(min=0, help="How many frames off is still right.")] = 2,
    first: Annotated[int, Option(min=0, help="Score from this frame on.")] = 0,
    engine: options.EngineOption = None,
    config: options.Config = None,
) -> None:
    """Place recognition: recall@1, where the nth frames of both passes show one place."""
    from edge_novelty.settings import load_settings
    from edge_novelty.tools.evaluation.recordings import score_places

    print_result(score_places(learn, inspect, within, first, load_settings(config, engine=engine)))


@evaluate.command()
def patrol(
    events: Annotated[Path, Argument(metavar="EVENTS.jsonl")],
    truth: Annotated[Path, Argument(metavar="TRUTH.json")],
    missing: Annotated[
        bool, Option("--missing", help="The truth is of the taught photos, and its objects were removed.")
    ] = False,
) -> None:
    """A whole run: recall, ids per object, false findings and places."""
    from edge_novelty.tools.evaluation.patrols import read_events, score_missing, score_patrol
    from edge_novelty.tools.evaluation.truth import read_patrol_truth

    print_result((score_missing if missing else score_patrol)(read_events(events), read_patrol_truth(truth)))


@evaluate.command()
def site(
    folder: Annotated[Path, Argument(help="Laps of a site, and their truth.")],
    poses: Annotated[bool, Option("--poses", help="Give the runs the site's poses and calibration.")] = False,
    config: options.Config = None,
) -> None:
    """Whole patrols: one lap is taught, and the others are judged on the same memory."""
    from edge_novelty.settings import load_settings
    from edge_novelty.tools.evaluation.sites import read_site
    from edge_novelty.tools.evaluation.whole_patrols import score_site

    print_result(score_site(read_site(folder), poses, load_settings(config)))


@app.command()
def bench(
    size: Annotated[tuple[int, int], Option(metavar="WIDTH HEIGHT", min=64, max=8000)] = (640, 480),
    as_json: Annotated[bool, Option("--json")] = False,
    engine: options.EngineOption = None,
    filter: options.FilterOption = None,
    provider: options.Provider = None,
    threads: options.Threads = None,
    config: options.Config = None,
) -> None:
    """Time each stage on this device. Needs no data."""
    from edge_novelty.settings import load_settings
    from edge_novelty.tools.bench import run_bench

    result: dict[str, Any] = run_bench(
        load_settings(config, engine=engine, filter=filter, provider=provider, threads=threads), size
    )
    if as_json:
        print_result(result)
        return
    print("{size}, {engine} engine, {filter} filter, {provider}, {threads} threads".format(**result))
    for stage, label in _STAGES.items():
        print(f"{label:30}{result['ms'][stage]:9.2f} ms")
    print("Each path alone sustains {frames_per_s} frames or {looks_per_s} looks a second.".format(**result))
