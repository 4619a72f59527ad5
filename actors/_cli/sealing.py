"""Sees to it that what `copy` writes can be read by the target's workers, and is not left plain."""

from collections.abc import Callable

from actors._cli.keys import VARIABLE, cipher_from_environment
from actors._cli.report import Failure
from actors._history.log.records import RecordChange
from actors.stores._durable.admin import Admin, Dump, headers_in
from actors.stores._durable.cipher import Cipher
from actors.stores._durable.codec import place_of_metadata, place_of_record
from actors.stores._durable.keyring import Keyring
from actors.stores._protocol import Damaged


async def for_target(source: Admin, target: Admin) -> Callable[[Dump], Dump]:
    """With keys, values go under the first. With none they go as they are, if that is safe."""
    cipher = cipher_from_environment()
    if cipher.has_keys:
        await Keyring(source, cipher).admit_reader()
        await Keyring(target, cipher).admit_writer()
        return lambda dump: _resealed(dump, cipher)
    theirs = await target.about()
    in_use = theirs.headers | theirs.live_headers
    has_no_other_keys = in_use <= (await source.about()).headers

    def checked(dump: Dump) -> Dump:
        if not has_no_other_keys and not in_use.issuperset(headers_in([dump])):
            raise Failure(f"the two stores are not under the same keys; put theirs in {VARIABLE}")
        return dump

    return checked


def _resealed(dump: Dump, cipher: Cipher) -> Dump:
    def again(value: bytes | None, place: object) -> bytes | None:
        try:
            return value and cipher.seal(cipher.open(value, dump.id, place), dump.id, place)
        except Damaged:
            return value

    write, change = dump.write, dump.write.records or RecordChange()
    messages = [
        (position, *rest, again(body, position), again(metadata, place_of_metadata(position)))
        for position, *rest, body, metadata in write.inserted
    ]
    records = [
        r._replace(body=again(r.body, place_of_record(r.kind, r.key)) or b"") for r in change.put
    ]
    return dump._replace(
        write=write._replace(
            metadata=again(write.metadata, place_of_metadata(None)),
            summary=again(write.summary, "summary"),
            inserted=messages,
            records=RecordChange(records),
        )
    )
