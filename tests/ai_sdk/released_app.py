"""The back end in the guide at `GUIDE`, with a login that trusts a header, and then `SECTION`."""

import os
import sys
from types import SimpleNamespace

from fastapi import Header

from tests.support.examples import load


async def current_user(user: str = Header()):
    return user


sys.modules["myapp.auth"] = SimpleNamespace(current_user=current_user)
example = load(os.environ["GUIDE"], "A back end")
if os.environ["SECTION"]:
    load(os.environ["GUIDE"], os.environ["SECTION"], into=example)
app = example.app
