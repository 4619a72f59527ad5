"""Encryption at rest: AES-256-GCM, bound to the conversation and to the value's place in it.

A sealed value is a marker, a fingerprint of its key, a nonce, and the ciphertext with its tag. The
fingerprint tells a damaged value from one whose key is missing. Format 1 wrote none, so a value of
that age which does not open counts as the latter.
"""

import base64
import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress

from actors._errors import StoreError
from actors._extras import needs_extra
from actors.stores._protocol import Damaged

Keys = Sequence[bytes | str]

# JSON starts with neither marker, so values from before encryption stay readable.
_SEALED_BY_FORMAT_1, _SEALED = b"\x01", b"\x02"
_FINGERPRINT, _NONCE, _TAG = 4, 12, 16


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
        self._headers = [_SEALED + _fingerprint(_key_bytes(key)) for key in keys]
        self._mismatch = InvalidTag

    def seal(self, value: bytes, id: str, place: object) -> bytes:
        if not self._keys:
            return value
        nonce = os.urandom(_NONCE)
        sealed = self._keys[0].encrypt(nonce, value, f"{id}/{place}".encode())
        return self._headers[0] + nonce + sealed

    def open(self, value: bytes, id: str, place: object) -> bytes:
        if not value.startswith((_SEALED, _SEALED_BY_FORMAT_1)):
            return value
        if not self._keys:
            raise StoreError("the conversation is encrypted, and the store has no encryption_keys")
        start = 1 + _FINGERPRINT if value.startswith(_SEALED) else 1
        nonce, sealed = value[start : start + _NONCE], value[start + _NONCE :]
        for key in self._keys:
            with suppress(self._mismatch, ValueError):
                return key.decrypt(nonce, sealed, f"{id}/{place}".encode())
        if value[:start] in self._headers or len(sealed) < _TAG:
            raise Damaged
        raise StoreError("none of the encryption_keys opens the conversation, or it was altered")


def _fingerprint(key: bytes) -> bytes:
    return hashlib.blake2b(b"fingerprint", key=key, digest_size=_FINGERPRINT).digest()


def _key_bytes(key: object) -> bytes:
    if isinstance(key, str) or (isinstance(key, bytes) and len(key) != 32):
        with suppress(ValueError):
            key = base64.urlsafe_b64decode(key)  # reads both alphabets, and skips white space
    if not isinstance(key, bytes) or len(key) != 32:
        raise ValueError("an encryption key must be 32 random bytes, raw or in base64")
    return key
