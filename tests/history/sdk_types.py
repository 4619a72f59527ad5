"""Reads the SDKs' own input types: to check a dict against one, and to make a sample of one.

Pydantic cannot do the checking, because it leaves an `Iterable` field unread.
"""

import functools
import types
import typing
from collections.abc import Iterable, Sequence

import typing_extensions

_LISTS = (list, Iterable, Sequence)


@functools.cache
def fields(typed_dict):
    """Each field's type, and whether it is required."""
    hints = typing_extensions.get_type_hints(typed_dict, include_extras=True)
    bare = typing_extensions.get_type_hints(typed_dict)
    return {name: (bare[name], "Required[" in str(hint)[:40]) for name, hint in hints.items()}


def members(kind):
    """The alternatives of a union, or else the type itself."""
    kind = getattr(kind, "__value__", kind)  # behind a `TypeAliasType`
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        return [member for option in typing.get_args(kind) for member in members(option)]
    return [kind]


def element(kind):
    """What the lists among `kind`'s alternatives may hold."""
    lists = [member for member in members(kind) if typing.get_origin(member) in _LISTS]
    return [member for one in lists for member in members(typing.get_args(one)[0])]


def conforms(value, kind):
    """Whether `value` has every field that `kind` requires, and none that it does not know."""
    return any(_conforms(value, member) for member in members(kind))


def _conforms(value, kind):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if typing_extensions.is_typeddict(kind):
        known = fields(kind)
        if not isinstance(value, dict) or not value.keys() <= known.keys():
            return False
        return all(
            conforms(value[name], hint) if name in value else not required
            for name, (hint, required) in known.items()
        )
    if origin is typing.Literal:
        return value in arguments
    if origin in _LISTS:
        return isinstance(value, list) and all(conforms(item, arguments[0]) for item in value)
    if kind is float:
        return isinstance(value, int | float)
    return isinstance(value, origin or kind) if (origin or kind) in _PLAIN else False


_PLAIN = (str, int, bool, dict, object, type(None))


def sample(kind, name=""):
    """The least value of `kind`. Its ids are all "1", so that calls and results match."""
    kind = members(kind)[0]
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if typing_extensions.is_typeddict(kind):
        wanted = {key: hint for key, (hint, required) in fields(kind).items() if required}
        return {key: sample(hint, key) for key, hint in wanted.items()}
    if origin is typing.Literal:
        return "completed" if "completed" in arguments else arguments[0]
    if origin in _LISTS:
        return [sample(arguments[0], name)]
    if kind is str:
        return (
            "{}" if name == "arguments" else "1" if name.endswith("id") else "text"
        )  # valid base64
    return {int: 1, float: 1.0, bool: True}.get(kind, {})


def tag(typed_dict):
    """The `type`, or else the `role`, that marks a member of a union."""
    known = fields(typed_dict)
    return sample(known["type" if "type" in known else "role"][0])
