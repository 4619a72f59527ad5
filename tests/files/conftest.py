from tests.branches.conftest import anyio_backend, place, shared_database

__all__ = ["anyio_backend", "place", "shared_database"]
