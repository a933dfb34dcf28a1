import pytest
from described import Described


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """nanobind's library is compiled once for all the tests."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def program(tmp_path, shared_cache):
    variables = {"CUPOLA_CACHE": 1, "CUPOLA_CACHE_DIR": shared_cache}
    folder = tmp_path / "program"
    folder.mkdir()
    return Described(folder, TORCH_EXTENSIONS_DIR=tmp_path / "extensions", **variables)
