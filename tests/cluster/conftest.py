from tests.pipeline.conftest import trace

__all__ = ["trace"]
