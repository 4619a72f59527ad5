"""What a real browser does with uploads, and with another site's forms and scripts."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support import PATIENCE, missing
from tests.support.server import serving
from tests.web.support import PNG, changing, question, upload

pytestmark = pytest.mark.thorough

SCRIPT = "<script>localStorage.ran = 1</script>"
HTML = f"<!doctype html>{SCRIPT}".encode()
SVG = f'<svg xmlns="http://www.w3.org/2000/svg">{SCRIPT}</svg>'.encode()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(["uvicorn", "tests.web.app:app"], tmp_path_factory.mktemp("web")) as server:
        yield server


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium") or missing("Chromium")
    only_loopback = "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[only_loopback, "--no-proxy-server"]
        )


@pytest.fixture
def page(chromium):
    with chromium.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        yield context.new_page()


def fetch(page, method, url, body=None):
    script = """async ([method, url, body]) => {
        const headers = {"content-type": "application/json"};
        return (await fetch(url, {method, headers, body: body && JSON.stringify(body)})).text();
    }"""
    return page.evaluate(script, [method, url, body])


def kept(page, data, label, name):
    file = {"filename": name, "file_data": upload(data, label)["url"]}
    return fetch(page, "POST", "/keep", file)


def test_an_uploaded_page_or_svg_runs_no_script_whatever_its_label(page, server):
    page.goto(f"{server.url}/?as=uploader")
    for data, label in (HTML, "text/html"), (SVG, "image/svg+xml"), (HTML + b" ", "image/png"):
        url = kept(page, data, label, 'é"\r\n.html')
        with page.expect_download() as download:
            page.evaluate("url => { location = url }", url)
        assert download.value.path().read_bytes() == data
        assert download.value.suggested_filename.startswith("é")

    # This one's first bytes are a picture's, so it is shown, and as nothing else.
    response = page.goto(server.url + kept(page, b"GIF89a" + HTML, "text/html", "a.html"))
    assert response.headers["content-type"] == "image/gif"
    assert page.evaluate("origin") == "null"
    page.goto(server.url)
    assert page.evaluate("localStorage.ran") is None


def test_an_upload_cannot_be_loaded_as_a_script_while_a_picture_shows(page, server):
    load = """([tag, src]) => new Promise(done => document.body.append(Object.assign(
        document.createElement(tag), {src, onload: () => done(true), onerror: () => done(false)})))
    """
    page.goto(f"{server.url}/?as=uploader")
    script = kept(page, b"localStorage.ran = 1", "text/javascript", "a.js")
    assert page.evaluate(load, ["script", script]) is False
    assert page.evaluate(load, ["img", kept(page, PNG, "text/html", "a.html")]) is True


# Each pair is one site, so the browser sends the cookie. Only to loopback's own address does it
# send Sec-Fetch-Site over plain HTTP, and to the others just Origin.
@pytest.mark.parametrize(
    ("own", "other"), [("app.site.test", "blog.site.test"), ("127.0.0.1",) * 2]
)
def test_a_form_or_a_fetch_from_another_origin_changes_nothing(page, server, own, other):
    api = f"http://{own}:{server.port}/api"
    page.goto(f"http://{own}:{server.port}/?as={own}")
    fetch(page, "POST", f"{api}/chat", {"id": "trip", "messages": [question("Hi")]})
    before = fetch(page, "GET", f"{api}/chat/trip/export")
    assert "You said Hi" in before

    elsewhere, form = page.context.new_page(), f"{api}/chat/trip/messages/q1/redact"
    with serving(["uvicorn", "tests.web.app:app"], None) as second:
        elsewhere.goto(f"http://{other}:{second.port}/")
    attempts = """async ([api, requests]) => {
        for (const [method, url, json] of requests) {
            const common = {method, credentials: "include", body: json && JSON.stringify(json)};
            for (const more of [{mode: "no-cors"}, {headers: {"content-type": "application/json"}}])
                await fetch(api + url, {...common, ...more}).catch(() => {});
        }
    }"""
    elsewhere.evaluate(attempts, [api, [list(each) for each in changing("trip", "q1")]])
    elsewhere.set_content(f'<form method="post" action="{form}"><button>Win</button></form>')
    with elsewhere.expect_response(form) as answered:
        elsewhere.click("button")
    assert f"user={own}" in answered.value.request.all_headers()["cookie"]
    assert answered.value.status == 403
    assert fetch(page, "GET", f"{api}/chat/trip/export") == before
