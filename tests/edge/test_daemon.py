"""Real processes and sockets."""

import json
import random
import re
import resource
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing

import jsonschema
import msgpack
import pytest
import zmq

from novelty_streams import ControlClient, FrameSender, StreamError
from novelty_streams.control import NoAnswerError
from novelty_streams.images import decode_image
from support import COMMAND, ROOT, cli, endpoint, jpeg, json_lines, noisy, of, refusal, shot, until, walk, write_photos


def seqs(messages):
    return [each["seq"] for each in messages if each.get("seq")]


@pytest.mark.quick
def test_send_run_and_subscribe_as_three_processes(taught, tmp_path, daemons, spawn):
    daemon, printed = daemons(), tmp_path / "printed"
    with printed.open("w") as out:
        spawn(*COMMAND, "subscribe", "--connect", daemon.publish, stdout=out)
    daemon.start()
    cli(
        "send",
        "--source",
        write_photos(tmp_path / "photos", walk(1, "ball", frames=6)),
        "--to",
        daemon.frames,
        "--fps",
        3,
    )
    (finding,) = until(lambda: of(json_lines(printed.read_text().rpartition("\n")[0]), "finding", state="new"))
    assert finding["frame"]["name"] == f"{finding['frame']['time']:.0f}.jpg"
    assert daemon.stop() == 0
    assert "new  f1 at" in daemon.log.read_text()
    jsonschema.validate(of(daemon.events(), "status")[-1], json.loads((ROOT / "docs/events.schema.json").read_text()))


def test_frames_faster_than_looks_are_skipped_counted_and_the_last_is_not_lost(taught, daemons):
    daemon = daemons().start()
    with FrameSender(daemon.frames) as sender:
        # The last differs from all others, since a look at the same picture as the look before tells nothing.
        for index, frame in enumerate([jpeg(frame) for frame in [*(walk(1) * 6)[:-1], shot(index=15)]]):
            sender.send(frame, time_s=index)
            time.sleep(0.005)
    until(lambda: of(daemon.events(), "visit") and of(daemon.events(), "visit")[-1]["frame"]["index"] == 59)
    status = daemon.status()
    assert status["frames_received"] == 60 == status["frames_filtered"] + status["frames_dropped"]
    assert status["frames_skipped"] > 0
    assert status["looks"] < 60


def test_commands_that_change_or_show_need_the_token_which_control_finds(with_finding, tmp_path):
    daemon, sender, finding = with_finding
    for command, arguments in (
        ("accept", {"finding": "f1"}),
        ("pictures", {"finding": "f1"}),
        ("mode", {"mode": "learn"}),
        ("live", {}),
    ):
        with pytest.raises(StreamError, match="token"):
            daemon.call(command, "guess", **arguments)
    cli("control", "--control", daemon.control, "pictures", finding["id"], "--out", tmp_path)
    assert decode_image((tmp_path / "f1.then.jpg").read_bytes()).shape == (480, 640, 3)
    cli("control", "--memory", daemon.memory, "accept", finding["id"])
    daemon.show(sender, shot("ball"), lambda: daemon.status()["verdict"] == "unchanged")
    daemon.call("mode", daemon.token, mode="learn")
    daemon.show(sender, shot("ball"), lambda: daemon.status()["reason"] == "learning")
    daemon.call("pause", daemon.token)
    paused = daemon.status()
    daemon.show(sender, shot("box"), lambda: daemon.status()["frames_received"] > paused["frames_received"] + 5)
    assert (daemon.status()["reason"], daemon.status()["open_findings"]) == ("paused", 0)
    assert daemon.status()["frames_filtered"] <= paused["frames_filtered"] + 1
    daemon.call("resume", daemon.token)
    assert daemon.call("forget", daemon.token, place="p1")["views"] >= 1
    daemon.show(sender, shot(), lambda: daemon.status()["place"] == "p2")


def test_subscribers_get_every_stored_message_once_and_in_order_through_kills(daemons, listen):
    daemon, chance = daemons(), random.Random(0)
    early, published = listen(daemon.publish), []
    with FrameSender(daemon.frames) as sender, zmq.Context.instance().socket(zmq.SUB) as never_reads:
        never_reads.subscribe(b"")
        never_reads.connect(daemon.publish)
        for round_number in range(3):
            daemon.start()
            threading.Timer(chance.uniform(0.5, 1.2), daemon.process.kill).start()
            sender.patience_s = 0.3
            with pytest.raises(StreamError):
                for index in range(1000):
                    sender.send(shot(index=(3 * round_number + index) % 10), name=f"{index}.jpg")
                    time.sleep(0.05)
            daemon.kill()
            published += [each for each in daemon.events() if each.get("seq")]
    last_seq = daemon.start().status()["last_seq"]
    late = listen(daemon.publish, since=0)
    until(lambda: len(seqs(early)) >= last_seq <= len(seqs(late)))
    assert seqs(early) == seqs(late) == list(range(1, last_seq + 1))
    assert len(published) >= 3
    assert all(each in late for each in published)


def test_a_sender_outlives_a_daemon_that_died_before_replying(daemons):
    daemon = daemons()
    with FrameSender(daemon.frames) as sender:
        with zmq.Context() as context, context.socket(zmq.ROUTER) as dying:
            dying.bind(daemon.frames)
            sending = threading.Thread(target=sender.send, args=(shot(),), kwargs={"name": "lost.jpg"})
            sending.start()
            dying.recv_multipart()
        daemon.start()
        sending.join()
    assert until(lambda: of(daemon.events(), "visit"))[0]["frame"]["name"] == "lost.jpg"


def test_nonsense_is_answered_and_never_stops_the_daemon(with_finding):
    (daemon, sender, _), chance = with_finding, random.Random(1)
    junk = [None, -1, 2**63, 1e308, "f1", "p1", "\0", [], {"a": []}, b"\xff", True]
    fields = ["since", "finding", "place", "area", "start", "end", "mode"]
    commands = ["status", "replay", "pictures", "ignore_area", "mode", "live", "places", "nope", None]
    header = json.dumps({"msg": {"pose": [1e308, "x"], "waypoint": {"a": 1}, "stamp": -1e300}}).encode()
    with zmq.Context.instance().socket(zmq.REQ) as frames, zmq.Context.instance().socket(zmq.REQ) as control:
        frames.connect(daemon.frames)
        control.connect(daemon.control)
        frames.rcvtimeo = control.rcvtimeo = 20_000
        for _ in range(300):
            picture = bytearray(jpeg(shot()[: chance.randint(1, 240), : chance.randint(1, 320)]))
            picture[chance.randrange(len(picture))] = chance.randrange(256)
            frames.send_multipart(
                chance.choice([[chance.randbytes(9)], [header, picture], [b"[]", b"", b""], [b"{}", picture]])
            )
            assert frames.recv() == b"OK"
            request = {"command": chance.choice(commands), "token": daemon.token} | {
                name: chance.choice(junk) for name in chance.sample(fields, 4)
            }
            control.send(chance.choice([msgpack.packb(request), chance.randbytes(12)]))
            assert msgpack.unpackb(control.recv()).keys() <= {"result", "error"}
    daemon.show(sender, shot("ball"), lambda: daemon.status()["verdict"] in ("changed", "unchanged"))
    assert "Traceback" not in daemon.log.read_text()


def test_on_a_full_disk_events_go_on_unstored_until_there_is_room(with_finding, listen):
    daemon, sender, _ = with_finding
    heard = listen(daemon.publish, since=0)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    (unstored,) = daemon.show(sender, shot("ball", "bin"), lambda: of(heard, "finding", state="new", seq=None))
    assert "cannot be written" in daemon.status()["degraded"]
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    daemon.show(sender, shot(), lambda: of(heard, "finding", state="gone", id=unstored["id"]))
    assert daemon.status()["degraded"] is None
    assert seqs(heard) == list(range(1, len(seqs(heard)) + 1))


def test_a_second_daemon_on_the_same_memory_or_port_is_refused_by_name(with_finding, tmp_path):
    daemon, sender, _ = with_finding
    source = endpoint().replace("tcp", "zmq")
    assert str(daemon.memory) in refusal(
        "run", "--source", source, "--memory", daemon.memory, "--publish", endpoint(), "--control", endpoint()
    )
    assert daemon.publish in refusal(
        "run", "--source", source, "--memory", tmp_path / "b", "--publish", daemon.publish, "--control", endpoint()
    )
    daemon.show(sender, shot(), lambda: of(daemon.events(), "finding", state="gone"))


def test_with_keys_only_allowed_clients_get_in(tmp_path, daemons, listen):
    cli("keys", tmp_path / "keys", "--client", "laptop")
    cli("keys", tmp_path / "others", "--client", "stranger")
    allowed, stranger = tmp_path / "keys/laptop", tmp_path / "others/stranger"
    (stranger / "server.key").write_bytes((allowed / "server.key").read_bytes())
    assert not any(path.stat().st_mode & 0o077 for path in (tmp_path / "keys").rglob("*"))
    daemon = daemons("--keys", tmp_path / "keys/daemon").start()
    heard, overheard = listen(daemon.publish, since=0, keys=allowed), listen(daemon.publish, keys=stranger)
    with FrameSender(daemon.frames, allowed) as sender:
        daemon.show(sender, shot(), lambda: of(heard, "visit"))
    for keys in (stranger, None):
        with closing(ControlClient(daemon.control, keys=keys, timeout_s=0.5)) as client, pytest.raises(NoAnswerError):
            client.call("status")
    assert not overheard


def test_the_watchdog_is_petted_until_the_pipeline_sticks(tmp_path, daemons):
    stuck = "import time, edge_novelty.daemon.loop as loop; loop._STUCK_AFTER_S = 1;"
    stuck += "loop.Watcher.look_if_due = lambda *_: time.sleep(99)"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{tmp_path.name}")
        daemon = daemons(env={"NOTIFY_SOCKET": f"@{tmp_path.name}"})
        daemon.command[1:3] = ["-c", f"{stuck}; from edge_novelty.cli import main; main()"]
        daemon.start()
        systemd.settimeout(20)
        assert {systemd.recv(99) for _ in range(3)} == {b"READY=1", b"WATCHDOG=1"}
        with FrameSender(daemon.frames) as sender:
            sender.send(shot())
        until(lambda: daemon.status()["degraded"] == "the pipeline is stuck")
        systemd.settimeout(2)
        with pytest.raises(TimeoutError):
            for _ in range(8):
                systemd.recv(99)
    assert daemon.stop() == 0


@pytest.mark.parametrize("page", ["README.md", "docs/events.md"])
def test_the_documented_subscribers_print_a_finding(page, daemons, spawn, tmp_path):
    daemon, outputs = daemons().start(), []
    for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if "tcp://127.0.0.1:5556" in code:
            outputs.append(tmp_path / f"output{len(outputs)}")
            with outputs[-1].open("w") as out:
                spawn(
                    sys.executable,
                    "-uc",
                    code.replace("tcp://127.0.0.1:5556", daemon.publish),
                    stdout=out,
                    stderr=subprocess.STDOUT,
                )
    with FrameSender(daemon.frames) as sender:
        for at in range(10):
            sender.send(noisy(shot(), at))
            time.sleep(0.15)
        daemon.show(sender, shot("ball"), lambda: all("f1" in path.read_text() for path in outputs))
    assert outputs
