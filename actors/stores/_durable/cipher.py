"""Encryption at rest: AES-256-GCM, bound to the conversation and to the value's place in it."""

import base64
import os
from collections.abc import Sequence
from contextlib import suppress

from actors._errors import StoreError
from actors._extras import needs_extra

Keys = Sequence[bytes | str]

_SEALED = b"\x01"  # JSON never starts with it, so values from before encryption stay readable
_NONCE = 12


class Cipher:
    """The first key encrypts, and any may decrypt. With no keys, values pass through."""

    def __init__(self, keys: Keys | None) -> None:
        self._keys = []
        if keys is None:
            return
        if isinstance(keys, str | bytes) or not keys:
            raise ValueError("encryption_keys must be a list of at least one key, newest first")
        with needs_extra("encryption"):
            from cryptography.exceptions import InvalidTag
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        self._keys = [AESGCM(_key_bytes(key)) for key in keys]
        self._mismatch = InvalidTag

    def seal(self, value: bytes, id: str, place: object) -> bytes:
        if not self._keys:
            return value
        nonce = os.urandom(_NONCE)
        return _SEALED + nonce + self._keys[0].encrypt(nonce, value, f"{id}/{place}".encode())

    def open(self, value: bytes, id: str, place: object) -> bytes:
        if not value.startswith(_SEALED):
            return value
        if not self._keys:
            raise StoreError("the conversation is encrypted, and the store has no encryption_keys")
        nonce, sealed = value[1 : 1 + _NONCE], value[1 + _NONCE :]
        for key in self._keys:
            with suppress(self._mismatch, ValueError):
                return key.decrypt(nonce, sealed, f"{id}/{place}".encode())
        raise StoreError("none of the encryption_keys opens the conversation, or it was altered")


def _key_bytes(key: object) -> bytes:
    if isinstance(key, str) or (isinstance(key, bytes) and len(key) != 32):
        with suppress(ValueError):
            key = base64.urlsafe_b64decode(key)  # reads both alphabets, and skips white space
    if not isinstance(key, bytes) or len(key) != 32:
        raise ValueError("an encryption key must be 32 random bytes, raw or in base64")
    return key
