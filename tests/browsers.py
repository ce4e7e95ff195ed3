"""Real browsers, which can look up no host's name and so have no internet."""

import contextlib
import itertools
import json
import os
import re

from playwright.sync_api import expect, sync_playwright
from websockets.sync.client import connect

from tests.processes import Process, program, wait_for
from tests.scenes import jpeg, stage

expect.set_options(timeout=30_000)

# The mean x of a canvas's paint in a band of its rows, as a fraction of its width; null with none.
PAINTED_CENTRE = """(canvas, from = 0, to = 1, isPaint = (pixel) => pixel[3]) => {
    const { width, height } = canvas;
    const band = [0, from * height, width, (to - from) * height];
    const { data } = canvas.getContext("2d").getImageData(...band);
    let [sum, count] = [0, 0];
    for (let i = 0; i < data.length / 4; i++) {
        if (isPaint(data.subarray(4 * i, 4 * i + 4))) [sum, count] = [sum + i % width, count + 1];
    }
    return count ? sum / count / width : null;
}"""


def painted_centre(page, selector):
    return page.locator(selector).evaluate(f"(canvas) => ({PAINTED_CENTRE})(canvas)")


def fits_a_phone(page):
    size = page.viewport_size
    page.set_viewport_size({"width": 360, "height": 740})
    fits = page.evaluate("document.documentElement.scrollWidth <= 360")
    page.set_viewport_size(size)
    return fits


def _chromium_flags(folder, picture):
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--use-fake-ui-for-media-stream",
    ]
    if picture is None:
        return [*flags, "--use-fake-device-for-media-stream=device-count=0"]
    (folder / "camera.mjpeg").write_bytes(jpeg(picture) * 5)
    return [
        *flags,
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={folder}/camera.mjpeg",
    ]


@contextlib.contextmanager
def chromium_page(folder, url, picture=None, also=(), **emulated):
    """A page whose webcam shows `picture`. It may throw nothing, and ask only `url` and `also`."""
    launching = {"executable_path": program("chromium"), "args": _chromium_flags(folder, picture)}
    with sync_playwright() as playwright, playwright.chromium.launch(**launching) as browser:
        context, faults = browser.new_context(**emulated), []
        allowed = url.partition("#")[0], "blob:", "data:", *also
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("request", lambda r: r.url.startswith(allowed) or faults.append(r.url))
        context.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page = context.new_page()
        page.goto(url)
        yield page
        assert not faults


class _Driven(Process):
    """A browser driven by its own protocol.

    Playwright cannot hide a tab, and needs a Firefox of its own making.
    """

    def __init__(self):
        self._ids, self._closing = itertools.count(), contextlib.ExitStack()
        self._closing.callback(self.stop)

    def __exit__(self, *_):
        self._closing.close()

    def _start(self, command, folder, path=""):
        self.launch([*command, "--headless", "--remote-debugging-port=0"], folder / "browser.log")
        found = wait_for(lambda: re.search(r"listening on (ws://\S+)\n", self.log.read_text()), 60)
        link = connect(found[1] + path, proxy=None, max_queue=None, close_timeout=0)
        self._socket = self._closing.enter_context(link)

    def _call(self, method, envelope=None, **params):
        message = {"id": next(self._ids), "method": method, "params": params, **(envelope or {})}
        self._socket.send(json.dumps(message))
        while (answer := json.loads(self._socket.recv(60))).get("id") != message["id"]:
            pass
        assert "error" not in answer and "exceptionDetails" not in answer["result"], answer
        return answer["result"]

    def evaluate(self, code):
        return self._evaluate(code).get("value")

    def on(self, selector, member):
        return self.evaluate(f"document.querySelector({selector!r})?.{member}")

    def wait_for_text(self, selector, text):
        wait_for(lambda: text in (self.on(selector, "textContent") or ""), 40)

    @contextlib.contextmanager
    def hidden(self):
        self._activate(self._new_tab("about:blank"))
        wait_for(lambda: self.on("body", "ownerDocument.hidden"))
        yield
        self._activate(self._tab)


class Chromium(_Driven):
    """Its webcam shows a wall."""

    def open(self, folder, url):
        flags = [*_chromium_flags(folder, stage()), f"--user-data-dir={folder / 'profile'}"]
        flags += ["--no-first-run", "--disable-component-update", "--disable-sync"]
        flags += ["--ignore-certificate-errors", "--disable-dev-shm-usage"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        self._start([program("chromium"), *flags], folder)
        self._tab = self._new_tab(url)
        attached = self._call("Target.attachToTarget", targetId=self._tab, flatten=True)
        self._in_tab = {"sessionId": attached["sessionId"]}
        wait_for(lambda: self.on("main", "ownerDocument.readyState") == "complete")

    def _new_tab(self, url):
        return self._call("Target.createTarget", url=url)["targetId"]

    def _activate(self, tab):
        self._call("Target.activateTarget", targetId=tab)

    def _evaluate(self, code):
        done = self._call("Runtime.evaluate", self._in_tab, expression=code, userGesture=True)
        return done["result"]

    def pick_file(self, path):
        field = self._evaluate("document.querySelector('#file')")["objectId"]
        self._call("DOM.setFileInputFiles", self._in_tab, objectId=field, files=[str(path)])


class Firefox(_Driven):
    """Its webcam shows changing colours."""

    def open(self, folder, url):
        preferences = {
            "network.dns.disabled": True,
            "network.proxy.type": 0,
            "media.navigator.streams.fake": True,
            "media.navigator.permission.disabled": True,
        }
        (profile := folder / "profile").mkdir()
        lines = (f'user_pref("{k}", {json.dumps(v)});\n' for k, v in preferences.items())
        (profile / "user.js").write_text("".join(lines))
        command = [program("firefox-esr"), "--no-remote", "--profile", profile]
        self._start(command, folder, "/session")
        self._call("session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
        self._tab = self._new_tab(url)

    def _new_tab(self, url):
        tab = self._call("browsingContext.create", type="tab")["context"]
        self._call("browsingContext.navigate", context=tab, url=url, wait="complete")
        return tab

    def _activate(self, tab):
        self._call("browsingContext.activate", context=tab)

    def _evaluate(self, code):
        details = {"target": {"context": self._tab}, "awaitPromise": True, "userActivation": True}
        return self._call("script.evaluate", expression=code, **details)["result"]

    def pick_file(self, path):
        field = {"sharedId": self._evaluate("document.querySelector('#file')")["sharedId"]}
        self._call("input.setFiles", context=self._tab, element=field, files=[str(path)])
