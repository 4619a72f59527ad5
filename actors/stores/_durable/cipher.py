"""Encryption at rest: AES-256-GCM, bound to the conversation and to the value's place in it.

A sealed value is a *header*, a nonce, and the ciphertext with its tag. The header is a marker and
a fingerprint of the key, which tells a damaged value from one whose key is missing. Format 1 wrote
no fingerprint, so a value of that age which does not open counts as the latter.
"""

import base64
import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress

from actors._errors import EncryptionKeyMissing
from actors._extras import needs_extra
from actors.stores._protocol import Damaged

Keys = Sequence[bytes | str]

PLAIN, SEALED_BY_FORMAT_1 = b"", b"\x01"  # the two headers that name no key
_SEALED = b"\x02"
_ESCAPE = b"\x00"  # goes ahead of a plain value that begins like a marker, as JSON never does
_FINGERPRINT, _NONCE, _TAG = 4, 12, 16


def header_of(value: bytes) -> bytes:
    if value.startswith(_SEALED):
        return value[: 1 + _FINGERPRINT]
    return SEALED_BY_FORMAT_1 if value.startswith(SEALED_BY_FORMAT_1) else PLAIN


class Cipher:
    """The first key encrypts, and any may decrypt. With no keys, values pass through."""

    def __init__(self, keys: Keys | None) -> None:
        self._keys = []
        self.headers = [PLAIN]  # of its keys, in order
        if keys is None:
            return
        if isinstance(keys, str | bytes) or not keys:
            raise ValueError("encryption_keys must be a list of at least one key, newest first")
        with needs_extra("encryption"):
            from cryptography.exceptions import InvalidTag
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        self._keys = [AESGCM(_key_bytes(key)) for key in keys]
        self.headers = [_SEALED + _fingerprint(_key_bytes(key)) for key in keys]
        self._mismatch = InvalidTag

    @property
    def has_keys(self) -> bool:
        return bool(self._keys)

    def seal(self, value: bytes, id: str, place: object) -> bytes:
        """An empty value stays empty."""
        if not value:
            return value
        if not self._keys:
            return value if value[0] > _SEALED[0] else _ESCAPE + value
        nonce = os.urandom(_NONCE)
        sealed = self._keys[0].encrypt(nonce, value, f"{id}/{place}".encode())
        return self.headers[0] + nonce + sealed

    def open(self, value: bytes, id: str, place: object) -> bytes:
        if not value or value[0] > _SEALED[0] or value.startswith(_ESCAPE):
            return value.removeprefix(_ESCAPE)
        if not self._keys:
            raise EncryptionKeyMissing
        header = header_of(value)
        nonce, sealed = value[len(header) : len(header) + _NONCE], value[len(header) + _NONCE :]
        for key in self._keys:
            with suppress(self._mismatch, ValueError):
                return key.decrypt(nonce, sealed, f"{id}/{place}".encode())
        if header in self.headers or len(sealed) < _TAG:
            raise Damaged
        raise EncryptionKeyMissing(f"none of the encryption keys opens conversation {id}")


def _fingerprint(key: bytes) -> bytes:
    return hashlib.blake2b(b"fingerprint", key=key, digest_size=_FINGERPRINT).digest()


def _key_bytes(key: object) -> bytes:
    if isinstance(key, str) or (isinstance(key, bytes) and len(key) != 32):
        with suppress(ValueError):
            # It reads both alphabets. Being strict, it never takes two keys for the first alone.
            text = b"".join((key.encode() if isinstance(key, str) else key).split())
            key = base64.b64decode(text, altchars=b"-_", validate=True)
    if not isinstance(key, bytes) or len(key) != 32:
        raise ValueError("each encryption key must be 32 random bytes, raw or in base64")
    return key
