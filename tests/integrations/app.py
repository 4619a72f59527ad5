"""The manual's FastAPI example, with a login that trusts a header and no garbage collector."""

import gc
import sys
from types import SimpleNamespace

from fastapi import Header

from tests.support.examples import load


async def current_user(user: str = Header()):
    return user


sys.modules["myapp.auth"] = SimpleNamespace(current_user=current_user)
app = load("docs/integrations.md", "FastAPI and Starlette").app
gc.disable()
