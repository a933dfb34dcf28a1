"""Each fact about a torch comes from that torch's own files."""

import subprocess

import pytest

from cupola.probe.torch import describe_torch


def installed(root, files):
    for name, text in {"version.py": "__version__ = '2.6.0'\n", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return describe_torch(root)


@pytest.mark.parametrize("is_new", [False, True])
def test_the_abi_is_that_of_torchs_own_symbols(tmp_path, is_new):
    source = """#include <string>
        namespace c10 {
        struct SourceLocation {};
        struct Error { Error(SourceLocation, std::string); };
        Error::Error(SourceLocation, std::string) {}
        }
        // The old wheels hold such symbols too, from the parts of libstdc++ that they link.
        extern "C" { int _ZNSt7__cxx1112basic_stringIcE; }"""
    installed(tmp_path, {"lib/c10.cpp": source})
    flags = ["-shared", "-fPIC", f"-D_GLIBCXX_USE_CXX11_ABI={int(is_new)}"]
    subprocess.run(["g++", *flags, "c10.cpp", "-o", "libc10.so"], cwd=tmp_path / "lib", check=True)
    assert describe_torch(tmp_path).cxx11_abi is is_new


def test_a_standard_in_a_docstring_is_not_the_builders(tmp_path):
    builder = '''"""Example: ['-std=c++20']"""\nflag = cpp_flag_prefix + 'c++17'\n'''
    assert installed(tmp_path, {"utils/cpp_extension.py": builder}).standard == 17


@pytest.mark.parametrize("has_links", [False, True])
def test_condas_headers_are_in_the_prefix(tmp_path, has_links):
    root, include = tmp_path / "lib/python3.11/site-packages/torch", tmp_path / "include"
    for folder in (tmp_path / "conda-meta", include / "ATen", root / "include"):
        folder.mkdir(parents=True)
    (include / "ATen/ATen.h").write_text("#if __cplusplus < 202002L\n")
    if has_links:
        (root / "include/ATen").symlink_to(include / "ATen")
    torch = installed(root, {})
    assert torch.includes == (include, include / "torch/csrc/api/include", root / "include")
    assert torch.minimum_standard == 20


def test_a_torch_from_pip_keeps_its_own_headers_inside_conda(tmp_path):
    for folder in ("conda-meta", "include/ATen"):
        (tmp_path / folder).mkdir(parents=True)
    root = tmp_path / "lib/python3.11/site-packages/torch"
    assert installed(root, {"include/ATen/ATen.h": ""}).includes[0] == root / "include"


def test_a_rocm_builds_archs_are_read_from_its_library(tmp_path):
    files = {
        "version.py": "__version__ = '2.9.0'\nhip: Optional[str] = '7.0.1'\n",
        "lib/libtorch_python.so": "\0gfx908\0gfx90a:xnack- gfx950 gfx11-generic gfx1201\0gfx942\0",
    }
    archs = ("gfx90a:xnack-", "gfx950", "gfx11-generic", "gfx1201")
    assert installed(tmp_path, files).amd_archs == archs
