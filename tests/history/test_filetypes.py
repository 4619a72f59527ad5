"""Telling the type of a file from its bytes.

This tests the private module `actors._history.filetypes`.
"""

import base64

from actors._history.filetypes import media_type_of
from tests.history.test_replaying import JPEG


def test_bytes_that_are_cut_short_or_are_only_text_have_no_type():
    assert media_type_of(base64.b64decode(JPEG)) == "image/jpeg"
    for data in b"", b"\xff", b"<svg/>", b"\x00\x00\x00\x10ftyp\xff\xff\xff\xff\x00\x00\x00\x00":
        assert media_type_of(data) is None
