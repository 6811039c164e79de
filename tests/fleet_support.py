"""What the fleet's tests share: a site's broker, and laps with poses."""

import json

from paho.mqtt import publish
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from scipy.spatial.transform import Rotation

from edge_novelty.tools.simulator.worlds import arena_lap
from support import FOCAL_PX, LAP_FRAMES, free_port, program, shot, until


def posed(lap, indices, *things):
    """Frames of the arena, as the arguments of `Watcher.process` and `FrameSender.send`."""
    for index in indices:
        pose = arena_lap(lap, LAP_FRAMES)[index]
        turn = Rotation.from_euler("ZY", [pose.heading, -pose.pitch]) * Rotation.from_quat([-0.5, 0.5, -0.5, 0.5])
        meta = {"camera_pose": [float(each) for each in (pose.x_m, pose.y_m, pose.z_m, *turn.as_quat())]}
        yield shot(*things, lap=lap, index=index), 100 * lap + index / 2, meta


def calibration(folder):
    matrix = [FOCAL_PX, 0, 159.5, 0, FOCAL_PX, 119.5, 0, 0, 1]
    (path := folder / "camera.yaml").write_text(
        f"image_width: 320\nimage_height: 240\ncamera_matrix: {{data: {matrix}}}"
    )
    return path


class SiteBroker:
    """A mosquitto that keeps nothing across restarts. With `acl`, each device is a user of its own name."""

    def __init__(self, folder, spawn, site="depot", acl=None):
        self._folder, self._spawn, self._site, self._port = folder, spawn, site, free_port()
        lines = ["user root", "allow_anonymous true", f"listener {self._port} 127.0.0.1"]
        if acl:
            (folder / "acl").write_text(acl)
            lines.append(f"acl_file {folder / 'acl'}")
        (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def start(self):
        with (log := self._folder / "mosquitto.log").open("w") as out:
            self._process = self._spawn(program("mosquitto"), "-c", self._folder / "mosquitto.conf", stderr=out)
        until(lambda: "running" in log.read_text())
        return self

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def settings(self, device):
        keys = {"url": f"mqtt://127.0.0.1:{self._port}", "site": self._site, "device": device, "username": device}
        path = self._folder / f"{device.encode().hex()}.toml"
        path.write_text("threads = 1\n[mqtt]\n" + "".join(f"{key} = {json.dumps(it)}\n" for key, it in keys.items()))
        return path

    def publish(self, topic, payload):
        publish.single(topic, payload, qos=1, retain=True, hostname="127.0.0.1", port=self._port)

    def retained(self):
        """Payloads by topic. A broker sends them before anything that is published after the subscription."""
        heard, client = {}, Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda _client, _data, each: heard.update({each.topic: each.payload})
        client.connect("127.0.0.1", self._port)
        client.subscribe("#")
        client.publish("end", "end")
        until(lambda: [client.loop(0.001) for _ in range(50)] and heard.pop("end", None))
        client.disconnect()
        return heard


def report(uid, x_m=0.0, **fields):
    """A robot's finding of a crate, 2 m to the north of (x_m, 0)."""
    rays = [[[x_m + step, 0, 0.5], [-step / 2.06, 2 / 2.06, 0], 0.1, 0.1, False] for step in (-0.5, 0.5)]
    what = {"id": "f1", "state": "open", "change": "appeared", "place": "p1", "first_seen": 1.8e9, "last_seen": 1.8e9}
    where = {"position": [x_m, 2, 0.5], "rays": rays, "anchors": {uid: [0.4, 0.4, 0.6, 0.6]}}
    return {"uid": uid, "tag": "t", "appearance": [0.6, 0.8]} | what | where | fields
