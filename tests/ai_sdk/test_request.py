"""Bad requests are refused before anything is stored, and are never quoted."""

import pytest

from actors import ActorsError
from actors.integrations import ai_sdk
from tests.ai_sdk.calls import Numbered, ask, question, request_of, sent
from tests.support import everything_in, roomy

GOOD = question("SECRET")
PNG = {"type": "file", "mediaType": "image/png", "url": "data:image/png;base64,AAAA"}


def with_parts(*parts):
    return sent(GOOD | {"parts": list(parts)})


BAD = {
    "broken JSON": (b'{"SECRET', 400),
    "not UTF-8": (b'"SECRET\xff"', 400),
    "too deep": (b"[" * 100_000, 400),
    "a list": ([GOOD], 400),
    "no id": (sent(GOOD, id=None), 400),
    "a long id": (sent(GOOD, id="SECRET" * 40), 400),
    "another trigger": (sent(GOOD, trigger=["SECRET"]), 400),
    "no messages": (sent(), 400),
    "a string for a message": (sent("SECRET"), 400),
    "a message with no id": (sent(GOOD | {"id": 7}), 400),
    "a system message": (sent(GOOD | {"role": "system"}), 422),
    "a tool's output": (sent(GOOD, GOOD | {"role": "assistant"}), 422),
    "no parts": (sent(GOOD | {"parts": "SECRET"}), 422),
    "blank": (sent(question(" ")), 422),
    "half an emoji": (sent(question("SECRET\ud83d")), 422),
    "NaN": (sent(GOOD | {"metadata": float("nan")}), 422),
    "text that is not": (with_parts({"type": "text", "text": ["SECRET"]}), 422),
    "a tool part": (with_parts(*GOOD["parts"], {"type": "tool-SECRET"}), 422),
    "a local file": (with_parts(PNG | {"url": "blob:SECRET"}), 422),
    "bad base64": (with_parts(PNG | {"url": "data:image/png;base64,SECRET!"}), 422),
    "an archive": (with_parts(PNG | {"mediaType": "application/zip"}), 422),
    "binary text": (with_parts(PNG | {"mediaType": "text/csv", "url": "data:;base64,/w=="}), 422),
}


async def refusal(request, **options):
    async with roomy() as chats:
        with pytest.raises(ActorsError) as caught:
            await ai_sdk.send(chats, "ann", request, Numbered(), **options)
        assert (await chats.conversations("ann")).items == ()
    assert "SECRET" not in everything_in(caught.value)
    return caught.value.http_status


@pytest.mark.parametrize("case", BAD)
async def test_a_bad_body_is_refused(case):
    body, status = BAD[case]
    assert await refusal(request_of(body)) == status


async def test_what_another_sites_form_could_post_is_refused():
    assert await refusal(request_of(sent(GOOD), b"text/plain")) == 400


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_huge_body_is_refused():
    assert await refusal(request_of(b" " * (64 * 2**20 + 1))) == 422


async def test_the_options_refuse_files_and_long_questions(chats):
    assert await refusal(request_of(with_parts(PNG)), files=False) == 422
    assert await refusal(request_of(sent(question("SECRET" * 200))), max_size=1000) == 422
    assert await ask(chats, with_parts(PNG), Numbered(), max_size=1000) == "A1"


async def test_the_application_may_read_the_body_first(chats):
    request = request_of(sent(GOOD, model="small"))
    assert (await request.json())["model"] == "small"
    assert (await ai_sdk.send(chats, "ann", request, Numbered())).status_code == 200
