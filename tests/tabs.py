"""A browser used as people use it, with slow clicks, on a device whose saves are slow, held or failing."""

import os
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass

from playwright.sync_api import BrowserContext, expect

from leukoscope.service.control.controller import Controller
from leukoscope.service.web import server
from leukoscope.store.accounts import Accounts
from pages import paged_device, review_of, stored_slide

PATIENCE_MS = int(os.environ.get("LEUKOSCOPE_PATIENCE_MS", "90000"))
CLICK_MS = 100
SAVE_S = 0.4
PASSWORD = "a long password"


class Link:
    """Stands between the web server and the application, and troubles every save."""

    def __init__(self):
        self.fault = None
        """`refused` answers 503 without saving; `answer lost` saves first."""
        self.answered = []
        self._held = ""
        self._released = threading.Event()
        self._released.set()

    def around(self, app):
        def troubled(environ, start):
            path = environ["PATH_INFO"]
            if environ["REQUEST_METHOD"] != "POST" or path == "/api/view":
                return app(environ, start)
            time.sleep(SAVE_S)
            if self._held in path:
                self._released.wait()
            fault = self.fault
            answer = fault == "refused" or app(environ, (lambda *_: None) if fault else start)
            self.answered.append(path)
            if not fault:
                return answer
            start("503 Service Unavailable", [])
            return [b""]

        return troubled

    @contextmanager
    def holding(self, part_of_path=""):
        self._held = part_of_path
        self._released.clear()
        try:
            yield
        finally:
            self._released.set()


@contextmanager
def watched_context(browser, address, **screen):
    """Tabs that must raise no script error, break no content policy and ask no other server."""
    faults = []
    screen.setdefault("viewport", {"width": 1280, "height": 720})
    with browser.new_context(base_url=address, **screen) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on(
            "console", lambda line: "Content Security Policy" in line.text and faults.append(line.text)
        )
        context.on("request", lambda request: address in request.url or faults.append(request.url))
        yield context
    assert not faults


@dataclass
class Laboratory:
    controller: Controller
    link: Link
    context: BrowserContext

    @property
    def store(self):
        return self.controller.store

    def slide(self, labels=("neutrophil",) * 4, **request):
        return stored_slide(self.store, labels, **request)

    def review(self, scan):
        return review_of(self.store, scan)

    def tab(self, path):
        page = self.context.new_page()
        page.goto(path)
        return page

    def open(self, scan):
        page = self.tab(f"/scans/{scan}")
        saved(page)
        return page

    def add_accounts(self, *names):
        for name in names:
            Accounts(self.store.database).put(name, PASSWORD)


@contextmanager
def laboratory(browser, folder, monkeypatch, tables=(), **screen):
    """A device of its own, behind a troubled link, and one browser profile."""
    link, create_app = Link(), server.create_app
    monkeypatch.setattr(server, "create_app", lambda controller: link.around(create_app(controller)))
    with (
        paged_device(folder, **dict(tables)) as service,
        watched_context(browser, service.page_address, **screen) as context,
    ):
        yield Laboratory(service.controller, link, context)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def click(page, name, role="button", exact=True):
    page.get_by_role(role, name=name, exact=exact).click(delay=CLICK_MS)


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def read_barcode(page, text):
    """The page's clock stands still meanwhile, since a busy machine cannot type as evenly as a reader."""
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    page.keyboard.type(text)
    page.keyboard.press("Enter")
    page.clock.resume()


def group(page, name):
    return page.get_by_role("group", name=name, exact=True).get_by_role("option")


def counted(page, label):
    return page.locator(f"#differential th[data-label={label}] + td")


def saved(page):
    expect(page.locator("#saving")).to_have_text("Saved")


def confirm_signature(page, reviewer=None):
    if reviewer:
        page.get_by_label("Reviewer").fill(reviewer)
    click(page.get_by_role("dialog"), "Sign")


def sign(page, reviewer=None):
    page.locator("#show-sign").click(delay=CLICK_MS)
    confirm_signature(page, reviewer)
    expect(page.locator("#standing")).to_contain_text("Signed by")


def log_in(page, name):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    click(page, "Log in")
