"""The page, as a visitor works it."""

from playwright.sync_api import expect

from tests.demo.client import Client
from tests.support import PATIENCE, eventually

expect.set_options(timeout=PATIENCE * 1000)

DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 640}


class Tab:
    def __init__(self, context, url):
        self.page = page = context.new_page()
        self.box = page.get_by_label("Your message")
        self.editor = page.get_by_label("Your edited message")
        self.notice = page.get_by_role("alert")
        self.failure = page.locator(".failure")
        self.texts = page.locator(".text")
        self.titles = page.locator(".chats .title")
        self.log = page.get_by_role("log")
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url)
        expect(self.box.last).to_be_focused()

    def another(self):
        return Tab(self.page.context, self.page.url)

    def client(self, server):
        """The same visitor, in a script."""
        cookies = {cookie["name"]: cookie["value"] for cookie in self.page.context.cookies()}
        return Client(server, cookies)

    def open(self, *chats):
        self.page.evaluate("hash => location.hash = hash", ",".join(chats))

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def type(self, text):
        self.box.last.fill(text)
        self.box.last.press("Enter")

    def send(self, text):
        self.type(text)
        expect(self.box.last).to_have_value("")

    def ask(self, text):
        self.send(text)
        self.shows_idle()

    def edit(self, text, nth=0):
        self.button("Edit").nth(nth).click()
        self.editor.fill(text)
        self.editor.press("Enter")
        expect(self.editor).to_have_count(0)
        self.shows_idle()

    def shows(self, *texts):
        expect(self.texts).to_have_text(list(texts))

    def shows_idle(self):
        expect(self.button("Stop")).to_have_count(0)

    def until(self, condition):
        """Playwright handles its events, such as routes, only while it is being called."""
        eventually(lambda: self.page.evaluate("true") and condition())
