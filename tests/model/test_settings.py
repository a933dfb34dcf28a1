import pytest

from cupola.model.errors import CupolaError
from cupola.model.settings import Gpu, Settings


@pytest.mark.parametrize("value", ["0", "off", "OFF", "False", " no ", '"0"'])
def test_lean_is_turned_off_by_any_usual_word(value):
    assert Settings.from_variables({"CUPOLA_LEAN": value}).lean is False


def test_empty_variables_count_as_unset():
    names = ("CUPOLA_LEAN", "CUPOLA_JOBS", "CUPOLA_GPU", "CUPOLA_ARCHS", "TORCH_CUDA_ARCH_LIST")
    assert Settings.from_variables(dict.fromkeys(names, " ")) == Settings()


def test_cupolas_variables_come_before_the_ecosystems():
    settings = Settings.from_variables({"MAX_JOBS": "8", "CUPOLA_JOBS": "3", "CUPOLA_GPU": "None"})
    assert (settings.jobs, settings.gpu) == (3, Gpu.NONE)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CUPOLA_LEAN", "maybe"),
        ("CUPOLA_JOBS", "0"),
        ("CUPOLA_JOBS", "many"),
        ("CUPOLA_GPU", "metal"),
        ("NVCC_APPEND_FLAGS", "-DX='open"),
    ],
)
def test_a_bad_value_is_named_with_its_variable(name, value):
    with pytest.raises(CupolaError) as caught:
        Settings.from_variables({name: value})
    assert f"{name} is {value!r}" in caught.value.message
    assert name in caught.value.fix


@pytest.mark.parametrize("value", ["0", "many"])
def test_a_max_jobs_that_torch_would_ignore_is_ignored(value):
    assert Settings.from_variables({"MAX_JOBS": value}).jobs is None
