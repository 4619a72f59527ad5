"""A whole chat back end, as one ASGI application to mount.

request -> _app.py -> _origins.py -> owner() -> _routes.py -> _replies.py, _sidebar.py,
                                                              _messages.py, _downloads.py, ...
"""

from actors._extras import needs_extra

with needs_extra("starlette"):
    from actors.integrations.web._app import ChatAPI

__all__ = ["ChatAPI"]
