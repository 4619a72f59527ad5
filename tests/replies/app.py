"""The manual's chat server, on the store that the test names, with a login that trusts a header."""

import os
import sys
from types import SimpleNamespace

from fastapi import Header

import actors.stores
from tests.support import store_at
from tests.support.examples import load


async def current_user(user: str = Header()):
    return user


store = store_at(os.environ["TEST_STORE"], lease=float(os.environ["TEST_LEASE"]))
actors.stores.SQLiteStore = lambda path: store
sys.modules["myapp.auth"] = SimpleNamespace(current_user=current_user)
app = load("docs/integrations.md", "A chat server").app
