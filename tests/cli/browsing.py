"""The system's Chromium, which can reach only loopback, and a proxy that ends TLS."""

import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

NAME = "motet.test"  # The browser takes it for loopback, but does not trust it as it does localhost.
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 360, "height": 740}
PATIENCE_MS = 60_000
FLAGS = [
    f"--host-resolver-rules=MAP {NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-breakpad",
    "--disable-sync",
    "--metrics-recording-only",
    "--no-pings",
    "--disable-gpu",
    "--disable-audio-output",
    "--use-fake-device-for-media-stream",
]
# Notes the sound that the page gives to Web Audio, and the files that it gives to players and to the server.
WITNESS = """
window.sounded = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when) {
  sounded.push({ when, buffer: this.buffer });
  start.call(this, when);
};
window.files = new Map();
const createObjectURL = URL.createObjectURL;
URL.createObjectURL = (blob) => {
  const url = createObjectURL(blob);
  files.set(url, blob);
  return url;
};
const append = FormData.prototype.append;
FormData.prototype.append = function (name, value) {
  if (value instanceof Blob) window.uploaded = value;
  append.call(this, name, value);
};
"""


@contextmanager
def chromium(*flags):
    program = shutil.which("chromium")
    assert program, "chromium is missing; run scripts/install-packages test"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as driver, driver.chromium.launch(executable_path=program, args=[*FLAGS, *flags]) as browser:
        yield browser


@contextmanager
def visiting(browser, url, complaints=(), **options):
    """A page that asks for nothing outside `url`, and logs no error but those that hold one of `complaints`."""
    errors, asked = [], []
    with browser.new_context(**{"viewport": DESKTOP, "permissions": ["microphone"]} | options) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.add_init_script(WITNESS)
        page = context.new_page()
        page.on("console", lambda message: message.type in ("error", "warning") and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: asked.append(request.url))
        page.on("websocket", lambda opened: asked.append(opened.url.replace("ws", "http", 1)))
        page.asked = asked
        page.goto(url)
        yield page
    assert [error for error in errors if not any(words in error for words in complaints)] == []
    assert [address for address in asked if not address.startswith((url, "blob:"))] == []


class _Relay(socketserver.BaseRequestHandler):
    """One request to a connection, so that only its first line has a path to change."""

    def handle(self):
        proxy = self.server
        with suppress(OSError), proxy.tls.wrap_socket(self.request, server_side=True) as front:
            head = b""
            while not head.endswith(b"\r\n\r\n"):
                if not (byte := front.recv(1)):
                    return
                head += byte
            head = head.replace(f" {proxy.prefix}".encode(), b" /", 1).replace(b": keep-alive", b": close")
            with socket.create_connection(("127.0.0.1", proxy.port_behind)) as back:
                back.sendall(head)
                while True:
                    source = front if front.pending() else select.select([front, back], [], [])[0][0]
                    if not (data := source.recv(1 << 16)):
                        return
                    (back if source is front else front).sendall(data)


@contextmanager
def tls_proxy(server_url, prefix):
    """Gives the https address at which the server now also is."""
    make = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={NAME}"
    subprocess.run([*make.split(), "-keyout", "key.pem", "-out", "cert.pem"], check=True, capture_output=True)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay) as proxy:
        proxy.daemon_threads, proxy.prefix, proxy.port_behind = True, prefix, int(server_url.rpartition(":")[2])
        proxy.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        proxy.tls.load_cert_chain("cert.pem", "key.pem")
        threading.Thread(target=proxy.serve_forever, args=[0.05]).start()
        try:
            yield f"https://{NAME}:{proxy.server_address[1]}{prefix}"
        finally:
            proxy.shutdown()


# ---- Using the page ----


def go(page, name):
    """Opens a view, with its settings unfolded."""
    page.get_by_role("link", name=name, exact=True).click()
    view = page.locator(f"#{name.lower()}-view")
    expect(view).to_be_visible()
    for summary in view.locator("form details:not([open]) summary").all():
        summary.click()
    return view


def fill(view, **values):
    for name, value in values.items():
        view.locator(f"[name={name}]").fill(str(value))


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def downloaded(within, name):
    """The name and the bytes of the file that a button gives."""
    with within.page.expect_download() as arrival:
        press(within, name)
    return arrival.value.suggested_filename, Path(arrival.value.path()).read_bytes()


def drop(view, name, data):
    view.locator(".drop").evaluate(
        """(zone, [name, bytes]) => {
          const dataTransfer = new DataTransfer();
          dataTransfer.items.add(new File([Uint8Array.from(bytes)], name));
          zone.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
        }""",
        [name, list(data)],
    )


def problem(view):
    return view.get_by_role("alert").filter(visible=True)
