"""The manual's chat server, on the store that the test names."""

import os

import actors.stores
from tests.support import store_at
from tests.support.examples import load

store = store_at(os.environ["TEST_STORE"], lease=float(os.environ["TEST_LEASE"]))
actors.stores.SQLiteStore = lambda path: store
app = load("docs/start/durable-store.md", into=load("docs/guides/own-routes.md")).app
