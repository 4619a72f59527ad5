import pytest
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware

from tests.web.support import PNG, changing, client_of, everything_of, mounted, upload

FRONT = "https://app.example"
FROM_FRONT = {"origin": FRONT, "sec-fetch-site": "cross-site", "cookie": "session=1"}


def cors(*origins, credentials=True, **options):
    options |= {"allow_origins": origins, "allow_credentials": credentials}
    return {"middleware": [Middleware(CORSMiddleware, **options)]}


async def statuses(web, headers):
    await web.ask("Hi")
    answer = (await web.read("/chat/trip"))[1]["id"]
    return {
        (await web.request(method, url, json=body, headers=headers)).status_code
        for method, url, body in changing("trip", answer)
    }


@pytest.mark.parametrize(
    ("headers", "options"),
    [
        ({"sec-fetch-site": "cross-site"}, {}),
        ({"sec-fetch-site": "same-site", "origin": "http://blog.site"}, {}),
        ({"sec-fetch-site": "cross-site", "origin": "http://site"}, {}),
        ({"origin": "http://site:81"}, {}),
        ({"origin": "null"}, cors("null")),
        (FROM_FRONT, {"origins": [f"{FRONT}.org"]}),
        (FROM_FRONT, cors("*")),
        (FROM_FRONT, cors(allow_origin_regex=".*")),
        (FROM_FRONT, cors(FRONT, credentials=False)),
    ],
)
async def test_another_site_can_change_nothing(chats, headers, options):
    async with client_of(mounted(chats, **options)) as web:
        await web.ask("Hi")
        before = await everything_of(chats)
        assert await statuses(web, headers) == {403}
        assert await everything_of(chats) == before


@pytest.mark.parametrize(
    ("headers", "options"),
    [
        ({"sec-fetch-site": "same-origin", "origin": "https://before.the.proxy"}, {}),
        ({"origin": "https://site"}, {}),
        (FROM_FRONT, {"origins": [FRONT]}),
        (FROM_FRONT, cors(FRONT)),
        ({"origin": FRONT, "authorization": "Bearer 1"}, cors(FRONT, credentials=False)),
    ],
)
async def test_the_site_itself_and_a_front_end_that_it_names_can_make_every_change(
    chats, headers, options
):
    async with client_of(mounted(chats, **options)) as web:
        assert await statuses(web, headers) == {200, 201, 204}


async def test_a_front_end_on_another_origin_gets_whole_addresses_for_files(web):
    await web.ask("Look", "q1", upload(PNG, "image/png"))
    [asked, _] = (await web.get("/chat/trip", headers=FROM_FRONT)).json()
    assert asked["parts"][1]["url"].startswith("http://site/api/chat/")


@pytest.mark.parametrize("origins", [FRONT, ["*"], [f"{FRONT}/"], ["app.example"], ["null"]])
def test_origins_that_could_never_match_are_refused_at_once(origins):
    with pytest.raises(ValueError, match="origins must be"):
        mounted(None, origins=origins)


async def test_a_body_that_a_form_could_send_is_refused(web):
    await web.put("/chat/trip")
    headers = {"content-type": "text/plain"}
    refusal = await web.patch("/chat/trip", content='{"title": "Mine"}', headers=headers)
    assert (refusal.status_code, await web.title()) == (400, None)
