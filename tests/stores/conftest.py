import pytest

from actors.stores import MemoryStore
from tests.support import store_at


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "memory":
        return MemoryStore()
    if request.param == "sqlite":
        return store_at(tmp_path / "chats.db")
    return store_at(request.getfixturevalue("postgres").new_database())


def pytest_collection_modifyitems(items):
    def postgres_on_trio(item):
        params = getattr(item, "callspec", None) and item.callspec.params
        return params and "postgres" in params.values() and params.get("anyio_backend") == "trio"

    items[:] = [item for item in items if not postgres_on_trio(item)]  # asyncpg needs asyncio
