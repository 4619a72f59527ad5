import pytest

from tests.privacy.witness import MARKER, Witness


@pytest.fixture
def witness(caplog, capfd):
    return Witness(caplog, capfd)


@pytest.fixture
def refuse(location, sql):
    """Makes the database refuse every such change to a table, with an error that has the marker."""

    def refusing(change, table):
        trigger = f"CREATE TRIGGER no_{change}_{table} BEFORE {change} ON {{}}{table}"
        if "://" in location:
            sql(
                "CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql"
                f" AS $$ BEGIN RAISE '{MARKER}'; END $$;"
                f"{trigger} FOR EACH ROW EXECUTE FUNCTION refuse()"
            )
        else:
            sql(f"{trigger} BEGIN SELECT RAISE(ABORT, '{MARKER}'); END")

    return refusing


@pytest.fixture
def damage(sql):
    """Cuts the end off a column's every value. A parser's error would quote the rest."""
    return lambda table, column: sql(
        f"UPDATE {{}}{table} SET {column} = substr({column}, 1, length({column}) - 2)"
        f" WHERE length({column}) > 2"
    )
