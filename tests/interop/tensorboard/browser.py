"""Headless Chromium, driven through ChromeDriver's own protocol, and servers on loopback."""

import base64
import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

DEADLINE = 180  # seconds; against hangs only
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--window-size=1280,900",
]
# Finds the elements that match a selector, within shadow roots too.
FIND = """const all = (root, selector) => [...root.querySelectorAll(selector)];
    const find = root => all(root, arguments[0]).concat(
        all(root, '*').flatMap(e => e.shadowRoot ? find(e.shadowRoot) : []));"""
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, body=None, method=None):
    data = None if body is None else json.dumps(body).encode()
    with DIRECT.open(urllib.request.Request(url, data, method=method), timeout=DEADLINE) as reply:
        return json.load(reply)


def eventually(attempt):
    """The first true result of `attempt`, which may meanwhile find its server not ready."""
    deadline = time.monotonic() + DEADLINE
    while time.monotonic() < deadline:
        with contextlib.suppress(urllib.error.URLError):
            if result := attempt():
                return result
        time.sleep(0.5)
    raise AssertionError("waited in vain")


@contextlib.contextmanager
def server(*command):
    """Run a command that takes --port, and give its address."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    process = subprocess.Popen([*map(str, command), f"--port={port}"])
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()


class Browser:
    def __init__(self, driver):
        eventually(lambda: fetch(f"{driver}/status")["value"]["ready"])
        flags = FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else [])
        options = {"binary": shutil.which("chromium"), "args": flags}
        wanted = {"goog:chromeOptions": options, "timeouts": {"script": 1000 * DEADLINE}}
        session = fetch(f"{driver}/session", {"capabilities": {"alwaysMatch": wanted}})
        self.url = f"{driver}/session/{session['value']['sessionId']}"

    def close(self):
        fetch(self.url, method="DELETE")

    def open(self, url):
        for address in ("about:blank", url):  # a change of the fragment alone would load nothing
            fetch(f"{self.url}/url", {"url": address})

    def run(self, script, *arguments):
        return fetch(f"{self.url}/execute/sync", {"script": script, "args": arguments})["value"]

    def texts(self, selector):
        return self.run(FIND + "return find(document).map(e => e.textContent.trim());", selector)

    def click(self, selector, text):
        script = "find(document).find(e => e.textContent.trim() == arguments[1]).click();"
        self.run(FIND + script, selector, text)

    def photograph(self, path):
        Path(path).write_bytes(base64.b64decode(fetch(f"{self.url}/screenshot")["value"]))
