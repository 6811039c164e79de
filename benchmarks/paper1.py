"""Aghazadeh et al.'s ablations on the five suites. Scores are in cells, about 192x144 a picture."""

from collections import defaultdict
from collections.abc import Callable

import cv2
import numpy as np
from harness import SUITES, data_folder, print_table

from edge_novelty.cases import read_cases
from edge_novelty.segmenting import levels_of
from edge_novelty.tools.corpora import read_corpus
from edge_novelty.tools.evaluation.masks import MaskScores
from edge_novelty.tools.training import PAPER_STAGES, labelled_case
from novelty_models.geometry.registration import Registration, believable
from novelty_models.paper.engine import PaperEngine
from novelty_models.paper.features import FEATURES, Query, features, measure
from novelty_models.paper.iterated_cuts import CutSettings, IteratedCuts
from novelty_models.runtime import Runtime
from novelty_models.segmentation import outline
from novelty_models.training.paper import Logistic, composite_cases, fit_classifier, measure_case, samples

SUBSETS: dict[str, Callable[[str, int, str], bool]] = {
    "colour, one scale, minimum": lambda kind, scale, how: (kind, scale, how) == ("colour", 0, "minimum"),
    "colour, one scale, all aggregations": lambda kind, scale, _: (kind, scale) == ("colour", 0),
    "colour, all scales, minimum": lambda kind, _, how: (kind, how) == ("colour", "minimum"),
    "colour, all scales, all aggregations": lambda kind, *_: kind == "colour",
    "all but histograms": lambda kind, *_: kind != "histogram",
    "all but SIFT": lambda kind, *_: kind != "sift",
    "all but colour": lambda kind, *_: kind != "colour",
    "all kinds, mean": lambda _kind, _scale, how: how == "mean",
    "all kinds, harmonic mean": lambda _kind, _scale, how: how == "harmonic",
    "all kinds, minimum": lambda _kind, _scale, how: how == "minimum",
}


def fit_subsets(runtime: Runtime) -> dict[str, tuple[list[int], Logistic]]:
    corpus = read_corpus(data_folder() / "train", [data_folder() / "routes/campus"], 100)
    cases = [measure_case(case, runtime) for case in composite_cases(corpus, PAPER_STAGES, seed=0)]
    values, novel = samples((case.maps for case in cases), cases)
    columns = {name: [at for at, feature in enumerate(FEATURES) if keep(*feature)] for name, keep in SUBSETS.items()}
    return {name: (kept, fit_classifier(values[:, kept], novel)) for name, kept in columns.items()}


if __name__ == "__main__":
    cv2.setNumThreads(1)
    engine = PaperEngine(runtime := Runtime())
    models, scores = fit_subsets(runtime), defaultdict(lambda: defaultdict(MaskScores))
    for suite in SUITES:
        for case in map(labelled_case, read_cases(data_folder() / "cases" / suite / "cases.jsonl")):
            registrations = believable([Registration(case.query, reference) for reference in case.references])
            query = Query(case.query)
            errors = runtime.map(lambda registration, query=query: measure(query, registration), registrations)
            maps, witnesses = features(errors)
            results = {name: model(maps[kept]) * (witnesses > 0) for name, (kept, model) in models.items()}
            results |= {
                f"all features, {count} references": engine.classify(errors[:count])[0] for count in range(1, 6)
            }
            probability = results["all features, 5 references"]
            cuts = IteratedCuts(query.lab, query.sift[0], probability)
            results |= {
                f"one cut, prior P_{prior}": cuts.segment(CutSettings("CSP", 0.5, 2.0, 0.1, prior))
                for prior in ("H", "SF", "S")
            }
            results["fused cuts"] = engine.fuse(cuts, probability, witnesses)
            for name, result in results.items():
                mask = outline(result, query.lab) if name == "fused cuts" else result > 0.5
                scores[name][suite].add(levels_of(result), mask, case.novel, case.scored)
    summaries = {name: [by_suite[suite].summary() for suite in SUITES] for name, by_suite in scores.items()}
    keys = ("ap", "f1", "accuracy")
    print_table(
        ["", *SUITES, *(f"mean {key}" for key in keys)],
        (
            [name, *(each["ap"] for each in row), *(round(np.mean([each[key] for each in row]), 1) for key in keys)]
            for name, row in summaries.items()
        ),
    )
