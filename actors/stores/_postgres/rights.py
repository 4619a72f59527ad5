"""Checks a role's rights when the store opens, so that a missing right does not fail days later."""

from typing import Any

from actors._errors import StoreError

_NAMES = """
store keys conversations owner_counts erasures messages outlines records workers notices
watchers watches announcements
"""
TABLES = [f"actors_{name}" for name in _NAMES.split()]
_NEVER_NEEDED = "('actors_store', 'INSERT'), ('actors_store', 'DELETE'), ('actors_keys', 'UPDATE')"
_OURS = "oid IN (SELECT to_regclass(name) FROM unnest($1::text[]) name)"
_MISSING = f"""
SELECT wanted || ' on ' || string_agg(relname, ', ' ORDER BY relname)
FROM pg_class, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) wanted
WHERE {_OURS} AND (relname::text, wanted) NOT IN ({_NEVER_NEEDED}) AND NOT CASE
    WHEN wanted = 'DELETE' THEN has_table_privilege(oid, wanted)
    ELSE has_any_column_privilege(oid, wanted)
END GROUP BY wanted
UNION ALL
SELECT 'USAGE on the sequence actors_recency'
WHERE NOT has_sequence_privilege(to_regclass('actors_recency'), 'USAGE, UPDATE')
UNION ALL
SELECT 'EXECUTE on the functions named actors_...' WHERE EXISTS (
    SELECT FROM pg_proc WHERE starts_with(proname, 'actors_') AND pg_function_is_visible(oid)
    AND prorettype <> 'trigger'::regtype AND NOT has_function_privilege(oid, 'EXECUTE')
)
UNION ALL
SELECT 'a row-level security policy on ' || string_agg(relname, ', ' ORDER BY relname)
FROM pg_class WHERE {_OURS} AND row_security_active(oid) AND NOT EXISTS (
    SELECT FROM pg_policy, unnest(polroles) role WHERE polrelid = pg_class.oid AND polpermissive
    AND (role = 0 OR pg_has_role(role, 'USAGE'))
) HAVING count(*) > 0
"""
_CLOSED_SCHEMAS = """
SELECT 'USAGE on the schema ' || relnamespace::regnamespace FROM pg_class
WHERE relname = 'actors_store' AND NOT has_schema_privilege(relnamespace, 'USAGE')
"""


async def check(db: Any) -> None:
    async with db.transaction():  # for PgBouncer: see `Connection.fetch`
        _refuse(await db.fetch(_MISSING, TABLES))


async def check_schema(db: Any) -> None:
    """To a role that may not use their schema, the tables seem not to exist."""
    _refuse(await db.fetch(_CLOSED_SCHEMAS))


def _refuse(missing: list[tuple[str]]) -> None:
    if missing:
        named = "; ".join(sorted(right for (right,) in missing))
        raise StoreError(f"PostgreSQL: permission was denied, since the role lacks {named}")
