"""Checks the three names that callers pass in: owners, conversation ids and keys."""

import base64
import hashlib
import re
from uuid import UUID

from actors._errors import ConversationUnavailable, InvalidOwner

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SURROGATE = re.compile("[\ud800-\udfff]")


def checked_owner(owner: object) -> str:
    if not isinstance(owner, str):
        raise InvalidOwner(f"the owner must be a str, not {type(owner).__name__}")
    if len(owner) > 200:
        raise InvalidOwner("the owner is longer than 200 characters")
    if not owner.strip():
        raise InvalidOwner("the owner is blank")
    if _SURROGATE.search(owner):
        raise InvalidOwner("the owner holds a lone surrogate, which is not valid Unicode")
    return str.__str__(owner)


def checked_id(conversation_id: object) -> str:
    if isinstance(conversation_id, str | UUID):
        text = str(conversation_id).lower()  # some platforms print UUIDs in capitals
        if _ID.fullmatch(text):
            return text
    raise ConversationUnavailable


def key_digest(key: object) -> str:
    """Keys come from clients, so what is stored is of fixed size and says nothing."""
    if not isinstance(key, str) or not key:
        raise ValueError("key must be a str that is not empty")
    digest = hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=12).digest()
    return base64.b64encode(digest).decode()
