"""The manual's back end with a login that trusts a header, and then the section in `SECTION`."""

import os
import sys
from types import SimpleNamespace

from fastapi import Header

from tests.support.examples import load

PAGE = "docs/guides/ai-sdk.md"


async def current_user(user: str = Header()):
    return user


sys.modules["myapp.auth"] = SimpleNamespace(current_user=current_user)
example = load(PAGE, "A back end")
if os.environ["SECTION"]:
    load(PAGE, os.environ["SECTION"], into=example)
app = example.app
