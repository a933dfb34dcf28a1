import json

import pytest

from cupola.explain.findings import Findings


@pytest.mark.parametrize("home", ["/home/ann", "/home/josé", r"C:\Users\ann"])
def test_the_home_folder_is_hidden_in_text_and_in_json(monkeypatch, home):
    monkeypatch.setenv("HOME", home)
    found = Findings({"cache": [f"{home}/cache"]})
    assert str(found) == "cache  ~/cache"
    assert json.loads(found.to_json())["facts"] == {"cache": ["~/cache"]}
