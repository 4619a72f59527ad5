"""The manual's server, with its settings for production."""

from tests.support.examples import load

server = load("docs/start/server.md", "Open the supervisor")
load("docs/start/production.md", into=server)
app = load("docs/start/server.md", "Mount the chat", into=server).app
