import http.server
import subprocess
import threading
import urllib.error
import urllib.request
from functools import partial

import pytest

from edge_novelty import Watcher
from novelty_streams import FrameSender
from support import COMMAND, cli, feed, free_port, of, program, shot, walk

playwright = pytest.importorskip("playwright.sync_api", reason="the test extra is not installed")
NAME = '<img src=x onerror="document.title=1">'


@pytest.fixture
def phone():
    with playwright.sync_playwright() as driver:
        flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = driver.chromium.launch(executable_path=program("chromium"), args=flags)
        yield browser.new_context(viewport={"width": 375, "height": 740}).new_page()
        browser.close()


@pytest.fixture
def view(spawn):
    def start(*arguments):
        server = spawn(
            *COMMAND, "view", "--listen", f"127.0.0.1:{free_port()}", *arguments, stdout=subprocess.PIPE, text=True
        )
        return server.stdout.readline().strip()

    return start


def status_of(url, **options):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, **options)).status
    except urllib.error.HTTPError as error:
        return error.code


def test_the_page_follows_the_daemon_and_its_buttons_work(daemons, view, phone):
    daemon = daemons("--camera", NAME).start()
    phone.goto(view("--control", daemon.control))
    playwright.expect(phone.locator("h1")).to_have_text(NAME)
    playwright.expect(phone.locator("#status")).to_contain_text("Unjudged: no frames")
    with FrameSender(daemon.frames) as sender:
        daemon.show(sender, shot(), lambda: daemon.status()["verdict"] == "unchanged")
        daemon.show(
            sender, shot("ball"), lambda: phone.locator("article").count() and phone.locator("#live").is_visible()
        )
        phone.wait_for_function("() => [...document.querySelectorAll('article img')].every(each => each.naturalWidth)")
        assert phone.evaluate("document.documentElement.scrollWidth") <= 375
        phone.get_by_role("button", name="Accept").click()
        playwright.expect(phone.locator("article")).to_have_count(0)
    phone.get_by_role("button", name="inspect").click()
    playwright.expect(phone.get_by_role("button", name="inspect")).to_have_attribute("aria-pressed", "true")
    assert of(daemon.events(), "decision", action="accepted")
    daemon.stop()
    playwright.expect(phone.locator("#problem")).to_contain_text("Not watching", timeout=20_000)
    assert phone.title() == "edge-novelty"


def test_other_sites_can_neither_read_the_page_nor_press_its_buttons(taught, tmp_path, view, phone):
    with Watcher(taught) as watcher:
        feed(watcher, walk(1, "ball", frames=5))
    link = view("--memory", taught)
    origin = link.partition("/?")[0]
    phone.goto(link)
    playwright.expect(phone.locator("article")).to_have_count(1)
    assert status_of(f"{origin}/state") == 200
    assert status_of(f"{origin}/state", headers={"Host": "elsewhere.example"}) == 403
    assert status_of(f"{origin}/findings/f1/now.jpg") == 403
    assert status_of(f"{origin}/findings/f1/accept", method="POST", headers={"X-Requested-With": "review"}) == 403
    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    ) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        phone.goto(f"http://127.0.0.1:{site.server_port}/")
        attempts = """async origin => {
            const accept = `${origin}/findings/f1/accept`, picture = new Image(), credentials = "include";
            picture.src = `${origin}/findings/f1/now.jpg`;
            await fetch(accept, {method: "POST", mode: "no-cors", credentials}).catch(() => {});
            const button = fetch(accept, {method: "POST", credentials, headers: {"X-Requested-With": "review"}});
            const page = fetch(`${origin}/state`, {credentials});
            return (await Promise.allSettled([page, picture.decode(), button])).map(each => each.status);
        }"""
        assert phone.evaluate(attempts, origin) == ["rejected"] * 3
        site.shutdown()
    assert '"f1"' in cli("control", "--memory", taught, "findings").stdout


def test_a_report_stands_alone_and_says_what_was_not_checked(taught, tmp_path, phone):
    with Watcher(taught, camera=NAME) as watcher:
        feed(watcher, walk(1, "ball", frames=4))
        watcher.process(shot() * 0, 9, name=NAME)
    cli("report", "--memory", taught, "--out", tmp_path / "report.html")
    requests = []
    phone.on("request", lambda request: requests.append(request.url))
    phone.goto((tmp_path / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [phone.url]
    assert phone.locator("article img").count() == 2
    assert f"too dark\t{NAME}" in phone.locator("table").inner_text()
    assert "p1: not judged" in phone.locator(".thumbnails").inner_text()
