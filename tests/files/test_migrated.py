import json
import os
import subprocess
import sys

import pytest

from tests.files.support import photo, said, showing
from tests.support import roomy, store_at
from tests.support.released import COMMITS, extract_release

WRITES = """
import anyio, json, sys
from tests.support import roomy, store_at

async def main():
    async with roomy(store_at(sys.argv[1]), keep_transcript=True) as chats:
        await chats.add("ann", await chats.get_or_create("ann", "old"), json.load(sys.stdin))

anyio.run(main)
"""


@pytest.mark.thorough
async def test_a_file_that_the_last_release_stored_is_read_like_a_new_file(location, tmp_path):
    (release := tmp_path / "release").mkdir()
    extract_release(release, COMMITS[2])
    subprocess.run(
        [sys.executable, "-c", WRITES, location],
        input=json.dumps(showing(photo(1)).to_dict()).encode(),
        cwd=release,
        env=os.environ | {"PYTHONPATH": str(release)},
        check=True,
    )
    async with roomy(store_at(location)) as chats:
        cid = await chats.get_or_create("ann", "old")
        [message] = await said(chats, cid, files=False)
        [file] = message.files
        assert file.size == len(photo(1))
        assert (await chats.file("ann", cid, file.id)).data == photo(1)
        await chats.redact("ann", cid, message.id)
        assert (await said(chats, cid))[0].files == ()
