"""For the Vercel AI SDK: the four routes behind its `useChat`.

The client names its chats and its messages itself, and posts the whole history with each request.
Here a chat's id is a conversation's name, and only the newest question is taken from a request.

    request -> _request.py -> _sending.py -> answer -> _chunks.py -> Reply -> _response.py
                                   |                                            ^
    transcript -> _exchanges.py ---+-> _loading.py ------------------------------'
                                           '-> _ui_messages.py
"""

from actors._extras import needs_extra

with needs_extra("starlette"):
    from actors.integrations.ai_sdk._loading import export, history, history_page, resume
    from actors.integrations.ai_sdk._sending import send, stop

__all__ = ["export", "history", "history_page", "resume", "send", "stop"]
