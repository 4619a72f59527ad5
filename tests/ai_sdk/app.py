"""The manual's back end with a login that trusts a header, and then the section in `SECTION`."""

import os
import sys
from types import SimpleNamespace

from fastapi import Header

from tests.support.examples import blocks, load

PAGE = "docs/ai-sdk.md"


async def current_user(user: str = Header()):
    return user


sys.modules["myapp.auth"] = SimpleNamespace(current_user=current_user)
example = load(PAGE, "A back end")
for block in blocks(PAGE, os.environ["SECTION"]) if os.environ["SECTION"] else ():
    exec(compile(block, PAGE, "exec"), vars(example))
app = example.app
