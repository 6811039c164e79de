import json
import shutil

import cv2
import numpy as np
import onnx
import pytest

from edge_novelty import segment
from edge_novelty.settings import load_settings
from edge_novelty.tools.corpora import read_corpus
from edge_novelty.tools.fitting import judges
from edge_novelty.tools.training import Job, train_judges
from edge_novelty.weights import encoder_files, prepare_encoder, weights_folder
from novelty_models.arrays import unit_rows
from novelty_models.deep.encoder import Encoder
from novelty_models.engine import SHIPPED_MODELS
from novelty_models.errors import ModelError
from novelty_models.gpu_graphs import build_products, in_half_precision
from novelty_models.runtime import Runtime
from novelty_models.views import working_image
from support import ROOT, SPOTS, cli, iou, refusal, shot, truth, walk, write_lap, write_photos


@pytest.fixture
def corpus(tmp_path):
    write_photos(tmp_path / "data/objects", [shot(name) for name in SPOTS])
    for index, name in enumerate(SPOTS):
        cv2.imwrite(str(tmp_path / f"data/objects/{index}.png"), truth(name) * np.uint8(255))
    for lap in (0, 1):
        write_photos(tmp_path / f"data/arena/lap{lap}", walk(lap, frames=4))
    return tmp_path / "data"


def test_training_with_one_seed_gives_one_usable_head(corpus, tmp_path):
    pytest.importorskip("torch", reason="the train extra is not installed")
    (tmp_path / "one.toml").write_text("threads = 1")  # torch's threads crawl when they share a core
    for name in "ab":
        options = "--stages", 2, "--steps", 10, "--seed", 3, "--config", tmp_path / "one.toml"
        result = json.loads(cli("train", corpus, "--out", tmp_path / name, *options).stdout)
    assert result["validation"]["kinds"] == {"object": 100}
    assert (tmp_path / "a/head.onnx").read_bytes() == (tmp_path / "b/head.onnx").read_bytes()
    assert segment(shot("ball"), [shot()], models=tmp_path / "a").probability.std() > 0


@pytest.mark.slow
def test_the_judges_are_fitted_to_a_site_and_then_find_its_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(judges, "_ARENA_SITES", 3)
    (site := tmp_path / "site").mkdir()
    laps = {"teach": ("box",), "lap1": ("ball", "bin"), "lap2": ("ball", "box"), "lap3": ("box",)}
    truth = {
        "things": {number: {"centre": [*spot, 0.2]} for number, spot in enumerate(SPOTS.values(), 1)},
        "laps": {
            name: write_lap(site, name, lap, *things, frames=8) for lap, (name, things) in enumerate(laps.items())
        },
    }
    (site / "truth.json").write_text(json.dumps(truth))
    job = Job(load_settings(), tmp_path / "models", None, [], None, None, None, None, 0)
    job.out.mkdir()
    assert train_judges(job, [site], None)["judges"]["association"]["auc"] > 0.9
    assert (tmp_path / "models/revisit.onnx").read_bytes() != (SHIPPED_MODELS / "revisit.onnx").read_bytes()
    (tmp_path / "own.toml").write_text('models = "models"')
    scores = json.loads(cli("evaluate", "site", site, "--poses", "--config", tmp_path / "own.toml").stdout)
    assert [scores[name] for name in ("found_appeared", "ids_per_thing", "cleared", "open_at_end")] == [100, 1, 100, 0]


def test_a_rendered_revisit_labels_what_came_and_went_and_repeats_with_its_seed():
    pytest.importorskip("embreex", reason="the train extra is not installed")
    from novelty_models.training.labels import APPEARED, MISSING, UNCHANGED, labels
    from novelty_models.training.rendering.assets import Assets
    from novelty_models.training.rendering.revisits import revisit

    assets, found = Assets(ROOT / "sites"), set()
    for seed in range(3):
        now, then, *_ = revisit(np.random.default_rng(seed), assets)
        labelled = labels(now.relation_to(then)[None])
        assert not then.present[now.on_top[labelled == APPEARED]].any()
        assert (labels(now.relation_to(now)[None]) == UNCHANGED).all()
        found |= set(np.unique(labelled))
    assert found >= {APPEARED, MISSING}
    assert np.array_equal(revisit(np.random.default_rng(seed), assets)[0].image, now.image)


def test_assets_that_cannot_be_read_are_refused(corpus, tmp_path):
    pytest.importorskip("embreex", reason="the train extra is not installed")
    assert "Cannot read the assets" in refusal("train", corpus, "--assets", tmp_path, "--out", tmp_path / "out")


def test_the_paper_engine_learns_from_a_users_own_cases(tmp_path):
    pytest.importorskip("sklearn", reason="the train extra is not installed")
    cv2.imwrite(str(tmp_path / "then.png"), shot(lap=1))
    with (tmp_path / "cases.jsonl").open("w") as listing:
        for name in ("box", "bin", "extinguisher"):
            cv2.imwrite(str(tmp_path / f"{name}.png"), shot(name))
            cv2.imwrite(str(tmp_path / f"{name}.truth.png"), truth(name) * np.uint8(255))
            print(
                json.dumps({"query": f"{name}.png", "references": ["then.png"], "truth": f"{name}.truth.png"}),
                file=listing,
            )
    done = cli("train", "--engine", "paper", "--cases", tmp_path / "cases.jsonl", "--out", tmp_path / "models")
    assert len(json.loads(done.stdout)["cuts"]) <= 8
    assert (
        iou(segment(shot("ball"), [shot(lap=1)], engine="paper", models=tmp_path / "models").mask, truth("ball")) > 0.4
    )


def test_training_without_objects_is_refused(tmp_path):
    assert "needs at least four photos" in refusal("train", tmp_path, "--engine", "paper", "--out", tmp_path / "out")


def test_a_route_may_be_pngs_and_is_read_in_natural_order(corpus):
    (folder := corpus / "yard/monday").mkdir(parents=True)
    for index in range(12):
        cv2.imwrite(str(folder / f"{index}.PNG"), np.full((60, 80), index, np.uint8))
    ((photos,),) = read_corpus(corpus).routes[1:]
    assert [photo.image[0, 0, 0] for photo in photos] == list(range(12))
    assert not any(photo.mask.any() for photo in photos)


@pytest.mark.parametrize(("level", "complaint"), [(1, "0.png goes no higher than 1"), (128, "0.jpg has no object")])
def test_an_objects_faint_mask_is_refused_by_name(corpus, tmp_path, level, complaint):
    cv2.imwrite(str(corpus / "objects/0.png"), truth("ball") * np.uint8(level))
    assert complaint in refusal("train", corpus, "--engine", "paper", "--out", tmp_path / "out")


@pytest.mark.parametrize(("engine", "file"), [("deep", "head.onnx"), ("paper", "paper-pixel.onnx")])
def test_a_model_made_for_other_features_is_refused(tmp_path, engine, file):
    models = shutil.copytree(SHIPPED_MODELS, tmp_path / "models")
    model = onnx.load(models / file)
    onnx.helper.set_model_props(model, {"recipe": "something else"})
    onnx.save(model, models / file)
    with pytest.raises(ModelError, match="made for other features"):
        segment(shot(), [shot()], engine=engine, models=models)


@pytest.mark.quick
def test_the_gpu_graph_gives_the_cpu_graphs_tokens():
    """Both run on the CPU here. That they agree is what lets one memory serve every provider."""
    prepare_encoder(folder := weights_folder(None))
    files = encoder_files(folder)
    one, other = (
        Encoder(each, Runtime()).encode(working_image(shot("ball")))
        for each in (files, files._replace(int8=files.fp16))
    )
    assert (unit_rows(one) * unit_rows(other)).sum(axis=-1).mean() > 0.97


@pytest.mark.quick
def test_the_gpu_head_gives_the_cpu_heads_outline(tmp_path):
    models = shutil.copytree(SHIPPED_MODELS, tmp_path / "models")
    (models / "head.onnx").write_bytes(in_half_precision(SHIPPED_MODELS / "head.onnx"))
    single, half = (segment(shot("ball"), [shot(lap=1)], models=each) for each in (SHIPPED_MODELS, models))
    assert (models / "head.onnx").stat().st_size < 0.7 * (SHIPPED_MODELS / "head.onnx").stat().st_size
    assert np.abs(single.probability - half.probability).max() < 0.05
    assert iou(half.mask, truth("ball")) > 0.6


@pytest.mark.quick
def test_the_gpu_graph_for_comparing_tokens_gives_their_products():
    one, other = unit_rows(np.random.default_rng(0).standard_normal((2, 40, 96), np.float32))
    (products,) = Runtime().cpu_session(build_products()).run(None, {"one": one, "other": other[:30]})
    assert np.allclose(products, Runtime().products(one, other[:30]), atol=2e-3)
