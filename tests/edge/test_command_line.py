import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

import edge_novelty
from edge_novelty.cases import read_cases
from edge_novelty.settings import Settings, load_settings
from edge_novelty.weights import encoder_files, prepare_encoder, weights_folder
from novelty_models.arrays import resized_mask
from novelty_models.runtime import has_gpu
from novelty_streams.messages import decode_mask
from support import (
    COMMAND,
    ROOT,
    cli,
    endpoint,
    iou,
    json_lines,
    of,
    refusal,
    shot,
    truth,
    walk,
    write_photos,
    write_video,
)


@pytest.mark.slow
def test_the_demo_patrols_a_site_and_leaves_what_the_console_needs(tmp_path):
    (config := tmp_path.with_suffix(".toml")).write_text("threads = 1")
    printed = cli("demo", "--out", tmp_path, "--config", config).stdout
    assert f"view --memory {tmp_path / 'memory'} --map {tmp_path / 'map.yaml'}" in printed
    _, day, evening = json.loads(cli("control", "--memory", tmp_path / "memory", "passes").stdout)
    assert day["new"] and evening["cleared"] and 0 < evening["places"]["checked"] < day["places"]["checked"]
    assert len(list(tmp_path.glob("finding-*.jpg"))) >= len(day["new"])
    report = (tmp_path / "report.html").read_text()
    assert "West aisle" in report and 'class="floor"' in report and report.count("data:image/jpeg") >= 8


def test_a_video_loses_no_frame_and_can_be_annotated(taught, tmp_path):
    video = write_video(tmp_path / "lap.avi", walk(1, "ball"), fps=2)
    events = json_lines(
        cli("run", "--source", video, "--memory", taught, "--events", "-", "--video", tmp_path / "out.mp4").stdout
    )
    assert [each["frame"]["time"] for each in of(events, "visit")] == [index / 2 for index in range(10)]
    assert (events[-1]["frames_filtered"], events[-1]["control"]) == (10, None)
    assert cv2.VideoCapture(str(tmp_path / "out.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 46
    cli("memory", "filter", "--memory", taught, "--out", tmp_path / "learned.png")
    assert cv2.imread(str(tmp_path / "learned.png")).std() > 20


def test_the_video_of_a_covered_lens_carries_its_verdict(tmp_path):
    photos = write_photos(tmp_path / "photos", [np.zeros_like(shot())])
    cli("run", "--source", photos, "--video", tmp_path / "out.avi")
    _, picture = cv2.VideoCapture(str(tmp_path / "out.avi")).read()
    lettered = np.flatnonzero((picture[10:30] > 128).any(axis=(0, 2)))
    assert len(lettered) > 100  # "unjudged: too dark"


def test_a_subscriber_that_hears_no_daemon_says_so():
    with subprocess.Popen([*COMMAND, "subscribe", "--connect", endpoint()], stderr=subprocess.PIPE) as subscriber:
        remark = subscriber.stderr.readline()
        subscriber.terminate()
    assert remark.startswith(b"Waiting for a daemon")


def test_the_version_is_the_installed_one():
    assert cli("--version").stdout.strip() == version("edge-novelty")


def test_large_turned_photos_are_reported_in_their_own_upright_pixels(taught, tmp_path):
    (tmp_path / "photos").mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for index in (2, 3):
        large = cv2.resize(shot("ball", lap=1, index=index), (2562, 1921), interpolation=cv2.INTER_CUBIC)
        Image.fromarray(np.rot90(large)[..., ::-1]).save(tmp_path / f"photos/{index}.jpg", exif=exif)
    events = json_lines(cli("run", "--source", tmp_path / "photos", "--memory", taught, "--events", "-").stdout)
    finding = of(events, "finding")[-1]
    assert (finding["frame"]["width"], finding["frame"]["height"]) == (2562, 1921)
    assert iou(resized_mask(decode_mask(finding["mask"]), (240, 320)), truth("ball", lap=1, index=3)) > 0.6


def test_a_rebuilt_wall_is_a_change_and_another_light_is_not():
    def rebuilt(index):
        picture = shot(lap=1)
        picture[:150, :150] = shot(lap=1, index=index)[:150, :150]
        return edge_novelty.segment(picture, [shot()], changes="both").mask

    mask = np.mean([rebuilt(index) for index in range(8, 34, 5)], axis=0)  # half keep the old layout, and are hard
    assert mask[:150, :150].mean() > 0.25 > 5 * mask[:, 190:].mean()  # bare wall and floor stay as they were
    assert edge_novelty.segment(shot(lap=1), [shot()], changes="both").mask.mean() < 0.02


def test_a_video_that_stops_early_is_processed_and_the_run_fails(tmp_path):
    video = write_video(tmp_path / "cut.avi", [shot()] * 300)
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 45 // 300])
    done = cli("run", "--source", video, check=False)
    assert done.returncode != 0
    assert re.search(r"stops decoding at frame 4\d of 300", done.stderr)
    assert re.match(r"Frames: 4\d\.", done.stdout)


def test_a_mode_set_while_stopped_holds_for_the_next_run_alone(taught, tmp_path):
    cli("control", "--memory", taught, "mode", "learn")
    run = ["run", "--source", write_photos(tmp_path / "photos", [shot()]), "--memory", taught, "--events", "-"]
    assert [json_lines(cli(*run).stdout)[-1]["mode"] for _ in range(2)] == ["learn", "auto"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--source", "/dev/video97"], "no camera at /dev/video97"),
        (["--source", "/dev/null"], "busy, or not a camera"),
        (["--source", "{}/nothing.mp4"], "does not exist"),
        (["--source", "{}/text.mp4"], "not a video"),
        (["--source", "{}/empty"], "holds no photos"),
        (["--source", "{}/photos", "--config", "{}/typo.toml"], "Did you mean 'sensitivity'"),
        (["--source", "{}/photos", "--sensitivity", "7"], "sensitivity"),
        (["--source", "{}/photos", "--mode", "lern"], "learn"),
        (["--source", "{}/photos", "--publish", "tcp://0.0.0.0:1"], "--keys"),
        (["--source", "zmq://0.0.0.0:1"], "--keys"),
        (["--source", "{}/photos", "--control", "ipc://{}/typo.toml"], "in use"),
        ([], "--source"),
    ],
)
def test_a_refusal_names_the_cause_and_leaves_the_memory_alone(taught, tmp_path, arguments, words):
    (tmp_path / "text.mp4").write_text("not a video")
    (tmp_path / "typo.toml").write_text("sensitivty = 0.6")
    (tmp_path / "empty").mkdir()
    write_photos(tmp_path / "photos", [shot()])
    before = (taught / "memory.db").read_bytes()
    assert words in refusal("run", "--memory", taught, *(each.format(tmp_path) for each in arguments))
    assert (taught / "memory.db").read_bytes() == before


def test_without_weights_or_a_hub_the_remedy_is_named_and_the_paper_engine_still_runs(tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as broken_hub:
        threading.Thread(target=broken_hub.serve_forever, daemon=True).start()
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{broken_hub.server_port}",
            "HF_HOME": tmp_path,
            "EDGE_NOVELTY_WEIGHTS": tmp_path / "w",
        }
        run = ["run", "--source", write_photos(tmp_path / "photos", [shot()])]
        assert "edge-novelty weights" in refusal(*run, env=env)
        assert "1 new place" in cli(*run, "--engine", "paper", env=env).stdout
        broken_hub.shutdown()


def test_weights_and_kernels_emptied_by_a_power_cut_are_rebuilt(tmp_path):
    prepare_encoder(weights_folder(None))
    folder = shutil.copytree(weights_folder(None), tmp_path / "weights")
    encoder_files(folder).int8.write_bytes(bytes(2 * 10**6))
    assert edge_novelty.segment(shot("ball"), [shot()], weights=folder).mask.any()
    script = "from novelty_models.geometry.matching import *; print(mutual_nearest(np.eye(2, dtype='f'))[0])"
    command = f'NUMBA_CACHE_DIR={tmp_path}/kernels {sys.executable} -c "{script}"'
    assert os.popen(command).read() == "[0 1]\n"
    for path in (tmp_path / "kernels").rglob("*.nb?"):
        path.write_bytes(b"")
    assert os.popen(command).read() == "[0 1]\n"


@pytest.mark.skipif(has_gpu(), reason="there is a GPU")
def test_asking_for_a_gpu_without_one_is_an_error(tmp_path):
    assert "CUDAExecutionProvider does not work" in refusal(
        "run", "--source", write_photos(tmp_path / "p", [shot()]), "--provider", "cuda"
    )


def test_doctor_passes_a_sound_device_and_names_a_fault(tmp_path):
    (tmp_path / "s.toml").write_text(
        f'publish = "{endpoint()}"\ncontrol = "{endpoint()}"\nmemory = "m"\nquota_bytes = 20_000_000'
    )
    doctor = ["doctor", "--config", tmp_path / "s.toml", "--source"]
    assert "320x240" in cli(*doctor, write_photos(tmp_path / "p", [shot()])).stdout
    done = cli(*doctor, "/dev/video97", check=False)
    assert (done.returncode, done.stdout.count("FAIL")) == (1, 1)


@pytest.mark.slow
def test_bench_times_every_stage():
    result = json.loads(cli("bench", "--size", 160, 120, "--json").stdout)
    assert result["ms"].keys() >= {"decode", "glance", "encode", "recognise", "compare", "track", "store", "look"}
    assert result["looks_per_s"] == pytest.approx(1000 / result["ms"]["look"], abs=0.1)


@pytest.mark.quick
@pytest.mark.parametrize("engine", ["deep", "paper"])
def test_segment_writes_three_pictures_at_the_querys_size(tmp_path, engine):
    query, *references = sorted(
        write_photos(tmp_path / "p", [shot("ball"), shot(lap=1), shot(lap=2), shot(lap=3)]).iterdir()
    )
    cli("segment", query, *references, "--out", tmp_path / "out", "--engine", engine)
    mask, probability, overlay = (
        cv2.imread(str(tmp_path / f"out/0.{name}"), 0) for name in ("mask.png", "prob.png", "overlay.jpg")
    )
    assert mask.shape == probability.shape == overlay.shape == (240, 320)
    assert iou(mask == 255, truth("ball")) > 0.6
    assert np.array_equal(edge_novelty.segment(query, references, engine=engine).mask, mask == 255)


def test_a_cases_changes_field_chooses_the_kind(tmp_path):
    write_photos(tmp_path / "p", [shot("bin"), shot("ball", lap=1), shot("ball", lap=2)])
    kinds = {"appeared": truth("bin"), "missing": truth("ball"), "both": truth("bin") | truth("ball")}
    cases = [
        {"id": kind, "query": "p/0.jpg", "references": ["p/1.jpg", "p/2.jpg"], "truth": "absent.png", "changes": kind}
        for kind in kinds
    ]
    (tmp_path / "cases.jsonl").write_text("\r\n".join(map(json.dumps, cases)) + "\r\n\r\n", encoding="utf-8-sig")
    cli("segment", "--cases", tmp_path / "cases.jsonl", "--out", tmp_path / "out")
    for kind, expected in kinds.items():
        assert iou(cv2.imread(str(tmp_path / f"out/{kind}.mask.png"), 0) > 0, expected) > 0.5, kind


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (900, 3), (64, 48)])
def test_segment_takes_any_shape(shape):
    assert edge_novelty.segment(cv2.resize(shot(), shape[::-1]), [shot()[..., 0]]).mask.shape == shape


def test_a_case_cannot_write_outside_the_folder(tmp_path):
    (tmp_path / "cases.jsonl").write_text('{"id": "../x", "query": "a.jpg", "references": ["b.jpg"]}')
    assert "line 1" in refusal("segment", "--cases", tmp_path / "cases.jsonl", "--out", tmp_path / "out")


def test_a_settings_file_saved_on_windows_is_the_same_as_a_clean_one(tmp_path):
    text = 'camera = "café"\nmemory = "m"\nignore = [[0, 0, 0.5, 0.1]]\n[capture]\nwidth = 640\n'
    (tmp_path / "clean.toml").write_text(text)
    (tmp_path / "windows.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_settings(tmp_path / "windows.toml") == load_settings(tmp_path / "clean.toml")
    assert load_settings(tmp_path / "clean.toml").memory == tmp_path / "m"
    (tmp_path / "nested.toml").write_text("[capture]\nwidht = 640")
    with pytest.raises(edge_novelty.NoveltyError, match=r"capture\.width"):
        load_settings(tmp_path / "nested.toml")


@given(
    st.lists(
        st.sampled_from(
            [*Settings.model_fields, '"query"', '"references"', *'=[]{}:,\n"', "1", "nan", "'~nobody-here'"]
        ),
        max_size=12,
    )
)
def test_any_settings_file_or_listing_is_read_or_refused(tmp_path_factory, words):
    (path := tmp_path_factory.getbasetemp() / "fuzzed").write_text("".join(words))
    for read in (load_settings, read_cases):
        try:
            assert read(path)
        except edge_novelty.NoveltyError as error:
            assert "fuzzed" in str(error)


def test_every_setting_is_documented_and_the_documented_files_load(tmp_path):
    page = (ROOT / "docs/settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}" not in page] == []
    examples = [
        text
        for path in Path(ROOT).glob("docs/*.md")
        for text in re.findall(r"```toml\n(.*?)```", path.read_text(), re.DOTALL)
    ]
    for text in (*examples, (ROOT / "deploy/camera.toml").read_text()):
        (tmp_path / "example.toml").write_text(text)
        assert load_settings(tmp_path / "example.toml").model_fields_set
