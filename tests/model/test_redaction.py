import pytest

from cupola.model.redaction import redacted


@pytest.mark.parametrize(
    "text",
    [
        "https://me:hunter2@example.invalid/a.tar.gz",
        "git+https://hunter2@example.invalid/a.git@v1",
        "https://me:a/hunter2@b@example.invalid/a",
        "https://example.invalid/a.tar.gz?sig=hunter2#subdirectory=a",
        "CXXFLAGS=-DAPI_KEY=hunter2",
        "-O2 -DapiKey='\"a hunter2\"' -g",
        '-DDB_PASSWORD=\\"hunter2\\"',
        "-DLICENCE=hunter2hunter2hunter2",
        "upload --password hunter2",
        "-C options.token=hunter2",
        "HF_TOKEN=hunter2",
        "Authorization: Bearer hunter2",
    ],
)
def test_a_secret_is_masked(text):
    assert "hunter2" not in redacted(text, {})


@pytest.mark.parametrize(
    "text",
    [
        "git+ssh://git@example.invalid/a.git@v1",
        "git+https://example.invalid:8080/a.git@v1",
        "file:///a/b@c",
        "-DMAX_TOKENS=4096 -DKEY_SIZE=4096 -DUSE_AUTH=1 -DTORCH_EXTENSION_NAME=_C",
        "a.cpp:1:5: error: expected ';' before '}' token\n int key=fault;",
    ],
)
def test_other_text_is_left_as_it_is(text):
    assert redacted(text, {}) == text


@pytest.mark.parametrize(
    "environ",
    [{"MY_TOKEN": "hunter2"}, {"CFLAGS": "-DSECRET=hunter2"}, {"INDEX": "http://me:hunter2@a"}],
)
def test_a_variables_secret_is_masked_wherever_it_turns_up(environ):
    assert redacted("'hunter2' was not declared", environ) == "'****' was not declared"
