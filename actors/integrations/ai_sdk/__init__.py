"""For the Vercel AI SDK: the routes behind its `useChat`.

The client names its chats and its questions itself, and posts the whole history with each request.
Here a chat's id is a conversation's name, and all that is taken from a request is its newest
question, or its decisions on calls that wait. `_pages` does the work, and this package has the
SDK's requests, stream and messages.
"""

from actors._extras import needs_extra

with needs_extra("starlette"):
    from actors.integrations.ai_sdk._loading import export, history, history_page, resume
    from actors.integrations.ai_sdk._sending import send, stop

__all__ = ["export", "history", "history_page", "resume", "send", "stop"]
