import sys

import pytest
from projects import clean_environment

from cupola.matrix.cells import read_cells
from cupola.model.errors import CupolaError
from cupola.model.settings import Gpu, Settings


def names(python="3.12", torch=None, cuda=None, **variables):
    lists = ([] if each is None else [each] for each in (python, torch, cuda))
    environ = clean_environment(**variables)
    return [cell.name for cell in read_cells(*lists, Settings.from_variables(environ).gpu, environ)]


def test_every_combination_is_a_cell():
    assert names("3.11,3.12", "2.14", "12.8 cpu") == [
        "py3.11-torch2.14-cu128",
        "py3.11-torch2.14-cpu",
        "py3.12-torch2.14-cu128",
        "py3.12-torch2.14-cpu",
    ]


def test_values_as_people_type_them_make_the_same_cells():
    typed = names(
        " 3.12, Py3.12\r\n", "v2.14; ==2.14.* Torch2.14", "CU128 12.8.1 cuda-12.8 None,CPU"
    )
    assert typed == names("3.12", "2.14", "12.8 cpu")


def test_a_path_is_one_value(tmp_path, cuda):
    (python := tmp_path / "My Python, 3").symlink_to(sys.executable)
    (toolkit := tmp_path / "My CUDA").symlink_to(cuda.root)
    [cell] = read_cells([str(python)], [], [str(toolkit)], Gpu.AUTO, clean_environment())
    assert (cell.python, cell.cuda.root, cell.cuda.version) == (
        str(python),
        cuda.root,
        cuda.version,
    )


def test_without_a_gpu_the_cells_are_for_the_cpu():
    assert names(CUPOLA_GPU="none") == ["py3.12-cpu"]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"torch": "2.14.0 2.14.1"}, "would both be labelled torch2.14"),
        ({"torch": "2.14.1+cu130"}, "write --torch 2.14.1 --cuda cu130"),
        ({"torch": "2"}, "not a version of torch"),
        ({"torch": "latest"}, "not a version of torch"),
        ({"torch": " "}, "--torch has an empty value"),
        ({"cuda": "12"}, "write both numbers"),
        ({"cuda": "/no/such/toolkit"}, "names no folder with a working bin/nvcc"),
        ({"cuda": "13.0", "CUPOLA_GPU": "hip"}, "can vary only Python"),
        ({"python": " ".join(f"3.{n}" for n in range(1001))}, "the most is 1000"),
    ],
)
def test_a_value_that_is_wrong_or_ambiguous_is_refused(given, said):
    with pytest.raises(CupolaError, match=said):
        names(**given)
