"""Checks the names that callers pass in: owners, conversations' names, ids and keys."""

import base64
import hashlib
import re
from uuid import UUID

from actors._errors import ConversationUnavailable, InvalidArgument, InvalidOwner

LONGEST_KEY = 4096

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SURROGATE = re.compile("[\ud800-\udfff]")


def checked_owner(owner: object) -> str:
    return _checked_label("owner", owner, InvalidOwner)


def checked_name(name: object) -> str:
    return _checked_label("name", name, InvalidArgument)


def _checked_label(what: str, label: object, error: type[Exception]) -> str:
    if not isinstance(label, str):
        raise error(f"the {what} must be a str, not {type(label).__name__}")
    if len(label) > 200:
        raise error(f"the {what} is longer than 200 characters")
    if not label.strip():
        raise error(f"the {what} is blank")
    if _SURROGATE.search(label):
        raise error(f"the {what} holds a lone surrogate, which is not valid Unicode")
    return str.__str__(label)


def checked_id(conversation_id: object) -> str:
    if isinstance(conversation_id, str | UUID):
        text = str(conversation_id).lower()  # some platforms print UUIDs in capitals
        if _ID.fullmatch(text):
            return text
    raise ConversationUnavailable


def key_digest(key: object) -> str | None:
    """Hash a key. Keys come from clients, so what is stored has a fixed size and hides them."""
    if key is None:
        return None
    if not isinstance(key, str) or not key:
        raise InvalidArgument("key must be a str that is not empty")
    if len(key) > LONGEST_KEY:
        raise InvalidArgument(f"key is longer than {LONGEST_KEY:,} characters; pass a hash of it")
    digest = hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=12).digest()
    return base64.b64encode(digest).decode()
