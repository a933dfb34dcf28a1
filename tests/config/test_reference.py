import json

import jsonschema
import pytest
import tomli
from projects import ROOT
from reference import documents

SCHEMA = json.loads((ROOT / "docs/cupola.schema.json").read_text())


def test_the_committed_page_and_schema_are_the_models():
    assert {name: (ROOT / "docs" / name).read_text() for name in documents()} == documents()


@pytest.mark.parametrize("example", ["ctc", "embeddings"])
def test_the_schema_accepts_the_examples_which_are_short(example):
    text = (ROOT / "examples" / example / "pyproject.toml").read_text()
    jsonschema.validate(tomli.loads(text)["tool"]["cupola"], SCHEMA)
    assert len(text[text.index("[tool.cupola]") :].splitlines()) <= 60


@pytest.mark.parametrize(
    "target", [{"source": []}, {"kind": "lib"}, {"when": [{"lean": True}]}, {"uses": "a"}]
)
def test_the_schema_refuses_a_wrong_target(target):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"targets": {"a": target}}, SCHEMA)
