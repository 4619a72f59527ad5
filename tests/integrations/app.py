"""The manual's server with `TurnResponse`, and with no garbage collector to close what it leaks."""

import gc

from tests.support.examples import load

server = load("docs/guides/own-routes.md", "Open the supervisor")
load("docs/guides/own-routes.md", "Resume and stop", into=server)
load("docs/start/durable-store.md", into=server)
load("docs/guides/replies.md", "Cancel the answer when the client leaves", into=server)
app = server.app
gc.disable()
