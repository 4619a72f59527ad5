"""The demo's HTTP API. Each route is a call or two on the supervisor."""
