"""Encryption at rest: AES-256-GCM, bound to the conversation and to the value's place in it.

A sealed value is a *header*, a nonce, and the ciphertext with its tag. The header is a marker and a
fingerprint of the key, which tells a damaged value from one whose key is missing. Format 1 wrote no
fingerprint, so if a value in that format does not decrypt, its key is assumed to be missing.
"""

import base64
import hashlib
import os
import re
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
        self._keys, self.has_keys = [], keys is not None
        self.headers = [PLAIN]  # of its keys, in order
        if keys is None:
            return
        if isinstance(keys, str | bytes) or not keys:
            raise ValueError("encryption_keys must be a list of at least one key, newest first")
        with needs_extra("encryption"):
            from cryptography.exceptions import InvalidTag
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        raw = [key for given in keys for key in _keys_in(given)]
        self._keys = [AESGCM(key) for key in raw]
        self.headers = [_SEALED + _fingerprint(key) for key in raw]
        self._mismatch = InvalidTag

    def seal(self, value: bytes, id: str, place: object) -> bytes:
        """Encrypt `value`, bound to its conversation and place. An empty value stays empty."""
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

    def open_all(self, values: Sequence[bytes], id: str, places: Sequence[int]) -> list[bytes]:
        """`open` each value, in a third of the time if all are under the newest key."""
        if self._keys:
            decrypt, place_of = self._keys[0].decrypt, f"{id}/%d".encode()
            start = len(self.headers[0])
            end = start + _NONCE
            # Copying a small value is quicker than making a view of it. A large one comes alone.
            views: Sequence[bytes | memoryview] = values
            if len(values) == 1:
                views = [memoryview(values[0])]
            with suppress(self._mismatch, ValueError):
                return [
                    decrypt(value[start:end], value[end:], place_of % place)
                    for value, place in zip(views, places, strict=False)
                ]
        return [self.open(value, id, place) for value, place in zip(values, places, strict=False)]


def _fingerprint(key: bytes) -> bytes:
    return hashlib.blake2b(b"fingerprint", key=key, digest_size=_FINGERPRINT).digest()


def _keys_in(given: bytes | str) -> list[bytes]:
    """Parse one or more keys. A text may hold several, such as one on each line of a variable."""
    if isinstance(given, bytes) and len(given) == 32:
        return [given]
    keys = []
    with suppress(ValueError, TypeError):
        words = re.findall(r"[^\s,\"']+", given.decode() if isinstance(given, bytes) else given)
        # This accepts both base64 alphabets. With `validate`, two keys that are run together are
        # never mistaken for the first alone.
        keys = [base64.b64decode(word, altchars=b"-_", validate=True) for word in words]
    if {len(key) for key in keys} != {32}:
        raise ValueError("each encryption key must be 32 random bytes, raw or in base64")
    return keys
