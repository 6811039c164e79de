"""RTSP from mediamtx and MJPEG over HTTP, and the passwords in their URLs."""

import base64
import hashlib
import http.server
import signal
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, closing, suppress
from urllib.parse import quote

import numpy as np
import pytest

from novelty_streams import StreamError
from novelty_streams.sources import CameraFormat, SourceOptions, cameras, open_source, without_secrets
from novelty_streams.sources.urls import camera_name
from support import cli, free_port, jpeg, program, shot, until, write_video

PASSWORD = "12/hunter2#@?"


def certify(path, issuer=None):
    """As cameras have them: for a name that is not their address, and self-signed or from their maker."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", path.with_suffix(".key")]
    command = [program("openssl"), "req", "-x509", "-subj", f"/CN={path.stem}", *key, "-out", path]
    command += ["-CA", issuer, "-CAkey", issuer.with_suffix(".key")] if issuer else []
    subprocess.run(command, check=True, capture_output=True)
    return path


class RtspServer:
    def __init__(self, folder, spawn):
        self.folder, self.spawn, self.port, self.tls_port = folder, spawn, free_port(), free_port()
        self.certificate = certify(folder / "camera.pem")
        self.url = f"rtsp://robot:{PASSWORD}@127.0.0.1:{self.port}/front"
        hashed = base64.b64encode(hashlib.sha256(PASSWORD.encode()).digest()).decode()
        (folder / "mediamtx.yml").write_text(
            f"rtspAddress: 127.0.0.1:{self.port}\nrtspsAddress: 127.0.0.1:{self.tls_port}\nrtspTransports: [tcp]\n"
            "rtspEncryption: optional\nrtspServerKey: camera.key\nrtspServerCert: camera.pem\n"
            + "".join(f"{name}: false\n" for name in ("rtmp", "hls", "webrtc", "srt"))
            + f"authInternalUsers:\n- {{user: robot, pass: 'sha256:{hashed}', permissions: [{{action: read}}]}}\n"
            "- {user: any, permissions: [{action: publish}]}\npaths:\n  all_others:\n"
        )

    def _log(self):
        return (self.folder / "mediamtx.log").read_text()

    def start(self, key_frame_every=5, picture=None):
        """Publishes ten frames a second: a still picture, or else the frames written to `self.publisher.stdin`."""
        with (self.folder / "mediamtx.log").open("w") as log:
            self.process = self.spawn(program("mediamtx"), "mediamtx.yml", cwd=self.folder, stdout=log)
        until(self._is_listening, 10)
        if picture is None:
            source = ["-probesize", 32, "-f", "rawvideo", "-pix_fmt", "gray", "-s", "64x48", "-r", 10, "-i", "-"]
        else:
            source = ["-re", "-stream_loop", -1, "-i", write_video(self.folder / "loop.avi", [picture] * 20)]
        self.publisher = self.spawn(
            *(program("ffmpeg"), "-v", "quiet", "-nostdin", *source, "-pix_fmt", "yuv420p", "-c:v", "libx264"),
            *("-preset", "ultrafast", "-tune", "zerolatency", "-g", key_frame_every),
            *("-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://127.0.0.1:{self.port}/front"),
            stdin=subprocess.PIPE,
            bufsize=0,
        )
        until(lambda: (picture is None and self.show(0)) or "is publishing" in self._log())

    def show(self, level):
        self.publisher.stdin.write(bytes([level]) * 64 * 48)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture
def rtsp(tmp_path, spawn):
    return RtspServer(tmp_path, spawn)


class MjpegCamera(http.server.BaseHTTPRequestHandler):
    login = "Basic " + base64.b64encode(b"admin:12/hunter2?#@ %").decode()

    def do_GET(self):
        if "password=hunter2" not in self.path and self.headers["Authorization"] != self.login:
            return self._reply(401, {"WWW-Authenticate": 'Basic realm="camera"'})
        picture = jpeg(shot())
        if self.path in ("/index.html", "/still.jpg"):
            body = picture if self.path == "/still.jpg" else b"<html>Welcome</html>"
            return self._reply(200, {"Content-Length": len(body)}, body)
        self._reply(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
        head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(picture)
        with suppress(OSError):
            while True:
                self.wfile.write(head + picture + b"\r\n")
                time.sleep(0.1)

    def _reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mjpeg():
    """Starts a camera, and gives its host and port."""
    with ExitStack() as stack:

        def start(certificate=None):
            server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), MjpegCamera))
            if certificate:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(certificate, certificate.with_suffix(".key"))
                server.socket = context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            stack.callback(server.shutdown)
            return f"127.0.0.1:{server.server_port}"

        yield start


def outcome(url, certificate=None):
    """`frames` if the camera's picture comes, or else what is said to be wrong."""
    with closing(open_source(url, SourceOptions(CameraFormat(certificate=certificate)))) as source:
        source.start()
        until(lambda: source.received or source.health()["problem"])
        if frame := source.get(0):
            assert np.abs(frame.image.astype(int) - shot()).mean() < 6
        return "frames" if frame else source.health()["problem"]


@pytest.mark.quick
def test_mjpeg_is_read_over_http_and_https_whatever_its_password_holds(mjpeg, tmp_path):
    maker = certify(tmp_path / "maker.pem")
    certificate, password = certify(tmp_path / "camera.pem", maker), "12/hunter2?#@ %"
    assert outcome(f"http://admin:{password}@{mjpeg()}/video") == "frames"
    secure = f"https://admin:{quote(password, safe='')}@{mjpeg(certificate)}/video"
    assert "certificate is not trusted" in outcome(secure)
    assert "mismatch" in outcome(secure, maker)  # or any of that maker's cameras could pose as this one
    assert outcome(secure, certificate) == "frames"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://admin:hunter2@{camera}/video", "refuses the user name or password"),
        ("https://admin:hunter2@{camera}/video", "does not speak TLS"),
        ("http://admin:12/hunter2?#@ %@{camera}/index.html", "not video"),
        ("http://admin:12/hunter2?#@ %@{camera}/still.jpg", "not a live stream"),
        ("rtsp://admin:hunter2@127.0.0.1:{closed}/front", "refuses the connection"),
    ],
)
def test_a_camera_that_gives_no_frames_says_why(mjpeg, caplog, url, cause):
    assert cause in outcome(url.format(camera=mjpeg(), closed=free_port()))
    assert cause in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.quick
def test_rtsps_trusts_a_self_signed_certificate_only_when_told_to(rtsp, tmp_path):
    rtsp.start(picture=shot())
    url = f"rtsps://robot:{PASSWORD}@127.0.0.1:{rtsp.tls_port}/front"
    assert "self-signed certificate" in (problem := outcome(url))
    assert "capture.certificate" in problem
    assert outcome(url, rtsp.certificate) == "frames"
    assert "not trusted" in outcome(url, certify(tmp_path / "another.pem"))
    assert "no stream at that path" in outcome(url.replace("front", "back"), rtsp.certificate)
    with pytest.raises(StreamError, match="not a PEM certificate"):
        outcome(url, tmp_path / "camera.key")


def test_a_late_key_frame_is_waited_for_and_no_frames_are_held_back(rtsp, monkeypatch):
    monkeypatch.setattr(cameras, "_FIRST_FRAME_WITHIN_S", 5)
    rtsp.start(key_frame_every=200)
    with closing(open_source(rtsp.url)) as source:
        source.start()
        began_s = time.monotonic()
        while time.monotonic() < began_s + 6 or "key frame" not in str(source.health()["problem"]):
            assert source.reconnections == 0
            rtsp.show(0)
            time.sleep(0.2)
        for _ in range(200):
            rtsp.show(0)
            time.sleep(0.002)
        for level in (250, 0):  # a frame is known to be whole when the next begins
            rtsp.show(level)
        until(lambda: (frame := source.get(1)) and frame.image.mean() > 200, 10)
        assert source.reconnections == 0


def test_an_rtsp_server_that_freezes_or_restarts_is_outlived_and_its_password_is_never_shown(rtsp, daemons):
    rtsp.start(picture=shot())
    daemon = daemons(source=rtsp.url).start()
    until(lambda: daemon.status()["verdict"] == "unchanged")
    rtsp.process.send_signal(signal.SIGSTOP)
    until(lambda: daemon.status()["source"]["state"] == "stalled")
    rtsp.process.kill()
    rtsp.process.wait()
    until(lambda: daemon.status()["source"]["reconnections"])
    rtsp.start(picture=shot())
    until(lambda: daemon.status()["source"]["state"] == "ok")
    assert daemon.stop() == 0
    for path in (daemon.log, daemon.events_file, *daemon.memory.iterdir()):
        assert b"hunter2" not in path.read_bytes()


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("admin:hunter2@cam/live/1", "cam/live/1"),
        ("admin:554/hunter2@cam/live", "cam/live"),
        ("admin:a@b/hunter2@[::1]:554/live", "[::1]:554/live"),
        ("cam/user=admin&password=hunter2&channel=1", "cam/user=admin&channel=1"),
        ("cam:554/user=admin&password=a@b/hunter2&channel=1", "cam:554/user=admin&channel=1"),
        ("cam/user=admin_password=a_hunter2_channel=1_stream=0.sdp", "cam/user=admin_channel=1_stream=0.sdp"),
        ("cam/live;PWD=a&hunter2", "cam/live"),
        ("cam/video?loginuse=admin&loginpas=hunter2&channel=2", "cam/video?channel=2"),
        ("cam/video?access_token=a_b=hunter2&subtype=1", "cam/video?subtype=1"),
        ("admin:x@cam/video?auth=hunter2@b", "cam/video"),
    ],
)
def test_a_urls_name_keeps_all_but_its_secrets(address, shown):
    assert without_secrets(f"rtsp://{address}") == f"rtsp://{shown}"


@pytest.mark.parametrize(
    "source",
    ["admin:hunter2@cam/live", "rtsp:/cam/pwd=hunter2", "rtsp://admin:hunter2/live", "zmq://admin:hunter2@127.0.0.1:1"],
)
def test_a_mistyped_url_is_refused_without_its_password(source):
    with pytest.raises(StreamError) as refused:
        open_source(source)
    assert "hunter2" not in str(refused.value)


def test_cameras_that_differ_only_in_their_query_have_different_names():
    assert camera_name("rtsp://admin:hunter2@10.0.0.2:554/live/1") == "rtsp-10-0-0-2-554-live-1"
    queries = ("", "?channel=1", "?channel=2", "?unheard_of=hunter2", "?unheard_of=hunter3")
    names = {camera_name(f"rtsp://cam/{path}{query}") for path in ("live", "long" * 30) for query in queries}
    assert len(names) == 10
    assert not [name for name in names if "hunter" in name or len(name) > 100]


def test_default_memories_hold_no_password_and_those_of_former_names_are_not_lost(mjpeg, daemons, taught, tmp_path):
    host, memories = mjpeg(), tmp_path / "data/edge-novelty"
    name = "http-" + host.replace(".", "-").replace(":", "-")
    (memories / f"{name}-video").mkdir(parents=True)
    taught.rename(memories / f"{name}-user-admin-password-hunter2-channel-1")
    statuses = []
    for path in ("user=admin&password=hunter2&channel=1", "video?password=hunter2&channel=2"):
        daemon = daemons(source=f"http://{host}/{path}", env={"XDG_DATA_HOME": str(memories.parent)})
        at = daemon.command.index("--memory")
        del daemon.command[at : at + 2]
        daemon.start()
        until(lambda daemon=daemon: daemon.status()["looks"])
        statuses.append(daemon.status())
        assert daemon.stop() == 0
    assert [each["camera"] for each in statuses] == [f"{name}-user-admin-channel-1", f"{name}-video-channel-2"]
    assert [each["memory"] for each in statuses] == [str(memories / each["camera"]) for each in statuses]
    assert statuses[0]["views"] > statuses[1]["views"]
    assert f"--camera {name}-video." in daemon.log.read_text()
    doctor = cli("doctor", "--source", f"rtsp://127.0.0.1:{free_port()}/pwd=hunter2", check=False)
    assert "refuses the connection" in doctor.stdout
    assert "hunter2" not in doctor.stdout + doctor.stderr
    for path in (daemon.log, daemon.events_file, *memories.rglob("*")):
        assert "hunter2" not in str(path)
        assert path.is_dir() or b"hunter2" not in path.read_bytes()
