"""Files as browsers label them."""

import base64

import pytest

from actors import File, InvalidMessage
from actors.integrations import ai_sdk
from tests.ai_sdk.calls import ask, post, question, sent, yielding

JPEG, PDF = b"\xff\xd8\xff\xe0" + bytes(20), b"%PDF-1.7\n\xff"


def file(label, data):
    head = label or "application/octet-stream"  # as `FileReader` writes an unknown type
    url = f"data:{head};base64,{base64.b64encode(data).decode()}"
    return {"type": "file", "mediaType": label, "filename": "f", "url": url}


def asking(part):
    return sent(question("") | {"parts": [part]})


async def as_stored(chats, part):
    """Its one part for the model. A reload must give back what was sent."""
    assert await ask(chats, asking(part), yielding("ok")) == "ok"
    assert (await ai_sdk.history(chats, "ann", "chat"))[0]["parts"] == [part]
    [stored] = (await chats.get("ann", await chats.get_or_create("ann", "chat")))[0].parts
    return stored


@pytest.mark.parametrize(
    "label",
    ["application/octet-stream", "", "application/xml", "application/vnd.ms-excel", "video/mp2t"],
)
async def test_text_is_taken_under_any_label(chats, label):
    assert (await as_stored(chats, file(label, "é,1".encode()))).text == "é,1"


@pytest.mark.parametrize("label", ["image/jpg", "image/png", ""])
async def test_a_pictures_type_comes_from_its_bytes(chats, label):
    assert (await as_stored(chats, file(label, JPEG))).media_type == "image/jpeg"


@pytest.mark.thorough
async def test_a_pdf_is_limited_by_its_own_bytes_and_not_by_its_base64(chats):
    with pytest.raises(InvalidMessage, match="10485760 bytes"):
        await post(chats, asking(file("application/pdf", PDF + bytes(10 * 2**20))), None)
    stored = await as_stored(chats, file("application/pdf", PDF + bytes(8 * 10**6)))
    assert stored.media_type == "application/pdf"


async def test_a_pdfs_address_is_passed_on(chats):
    part = {"type": "file", "mediaType": "application/pdf", "url": "https://a.test/a.pdf"}
    stored = await as_stored(chats, part)
    assert isinstance(stored, File)
    assert stored.url == part["url"]


async def test_a_file_that_breaks_type_detection_is_treated_as_one_of_unknown_type(chats):
    empty_zstd_frames = b"\x50\x2a\x4d\x18\0\0\0\0" * 1024  # `filetype` recurses once for each
    with pytest.raises(InvalidMessage, match="a file must be a GIF"):
        await post(chats, asking(file("", empty_zstd_frames)), None)
