import pytest

from tests.support.hub import loopback_hub


@pytest.fixture
def hub():
    with loopback_hub() as hub:
        yield hub
