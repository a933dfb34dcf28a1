import pytest
from environments import Environment


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path)
