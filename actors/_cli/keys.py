"""The encryption keys, which come from the environment because arguments show in `ps`."""

import os

from actors._cli.report import Failure
from actors.stores._durable.cipher import Cipher

VARIABLE = "ACTORS_ENCRYPTION_KEYS"


def cipher_from_environment() -> Cipher:
    try:
        return Cipher([text] if (text := os.environ.get(VARIABLE, "").strip()) else None)
    except ValueError:
        raise Failure(
            f"{VARIABLE} must hold keys of 32 bytes each, in base64, separated by commas or lines"
        ) from None
