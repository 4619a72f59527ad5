"""The manual's server, with its settings for production."""

from tests.support.examples import load

app = load("docs/start/production.md", into=load("docs/start/server.md")).app
