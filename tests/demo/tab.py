"""The page, as a visitor works it."""

from playwright.sync_api import expect

from tests.support import PATIENCE, eventually

expect.set_options(timeout=PATIENCE * 1000)

DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 640}


class Tab:
    def __init__(self, context, url=None):
        self.page = page = context.new_page()
        self.box = page.get_by_label("Your message")
        self.notice = page.locator(".pane .notice")
        self.texts = page.locator(".text")
        if url:
            page.goto(url)
            expect(self.box.last).to_be_focused()

    def another(self):
        return Tab(self.page.context, self.page.url)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def send(self, text):
        self.box.fill(text)
        self.box.press("Enter")

    def ask(self, text):
        self.send(text)
        self.shows_idle()

    def shows(self, *texts):
        expect(self.texts).to_have_text(list(texts))

    def shows_idle(self):
        expect(self.button("Stop")).to_be_disabled()

    def until(self, condition):
        """Playwright handles its events, such as routes, only while it is being called."""
        eventually(lambda: self.page.evaluate("true") and condition())

    def until_polled(self):
        with self.page.expect_response("**/api/sidebar") as response:
            pass
        response.value.finished()
