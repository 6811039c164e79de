"""The default engine on the suites, the patrols, the routes and the sites."""

import tempfile
from pathlib import Path

from harness import SUITES, data_folder, evaluate, patrol, print_table

ROUTES = {
    "campus, night to day": ("routes/campus/day_right", "routes/campus/night_right", 100),
    "campus, left to right": ("routes/campus/day_right", "routes/campus/day_left", 100),
    "corridor": ("routes/corridor/ref", "routes/corridor/query", 0),
    "park, winter to summer": ("train/park/summer", "train/park/winter", 0),
}


def show(results: dict[str, dict[str, object]]) -> None:
    print_table(["", *next(iter(results.values()))], ([name, *scores.values()] for name, scores in results.items()))


if __name__ == "__main__":
    data = data_folder()
    show({suite: evaluate("masks", data / "cases" / suite / "cases.jsonl") for suite in SUITES})
    with tempfile.TemporaryDirectory() as scratch:
        for swapped in (False, True):
            show(
                {name: patrol(data / "patrols" / name, Path(scratch), swapped=swapped) for name in ("campus", "office")}
            )
    show(
        {
            name: evaluate("places", "--learn", data / old, "--inspect", data / new, "--first", first)
            for name, (old, new, first) in ROUTES.items()
        }
    )
    for options in ([], ["--poses"]):
        show({site.name: evaluate("site", site, *options) for site in sorted((data / "sites").iterdir())})
