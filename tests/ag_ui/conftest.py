from tests.ai_sdk.conftest import anyio_backend, node

__all__ = ["anyio_backend", "node"]
