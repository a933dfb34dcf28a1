import pytest
from projects import answering

FILES = {"a.cpp": answering("TEXT", '#ifndef TEXT\n#define TEXT "plain"\n#endif')}


def test_no_python_abi_suffix_gives_a_bare_name(project):
    project.extension(
        FILES, command="BuildExtension.with_options(no_python_abi_suffix=True, use_ninja=False)"
    ).build()
    assert [each.name for each in project.folder.glob("*.so")] == ["tiny.so"]
    assert project.answer() == "plain"


def test_the_limited_api_gets_its_macro_and_name_and_no_torch_python(small_torch):
    source = answering('Py_LIMITED_API == 0x030A0000 ? "3.10" : ""')
    small_torch.extension({"a.cpp": source}, "py_limited_api=True", kind="CppExtension").build()
    assert len(list(small_torch.folder.glob("tiny.abi3*.so"))) == 1
    assert small_torch.answer() == "3.10"
    assert "-ltorch_cpu" in small_torch.log()
    assert "-ltorch_python" not in small_torch.log()


def test_a_subclass_may_change_the_extensions_and_the_compiler(project):
    subclass = """
    class Mine(BuildExtension.with_options(no_python_abi_suffix=True)):
        def build_extensions(self):
            self.extensions[0].extra_compile_args.append("-DTEXT=OTHER")
            self.compiler.compiler_so.append('-DOTHER="mine"')
            super().build_extensions()
    """
    project.extension(FILES, prelude=subclass, command="Mine").build()
    assert project.answer() == "mine"


def test_a_subclass_finds_each_module_built_when_build_extension_returns(project):
    subclass = """
    class Mine(BuildExtension):
        def build_extension(self, ext):
            super().build_extension(ext)
            print("size is positive:", os.path.getsize(self.get_ext_fullpath(ext.name)) > 0)
    """
    built = project.extension(FILES, prelude=subclass, command="Mine").build()
    assert "size is positive: True" in built.output


def test_a_list_shared_between_extensions_is_left_alone(small_torch):
    code = (
        "from cupola.cpp_extension import *; shared = ['x']; "
        "CppExtension('a', [], libraries=shared, include_dirs=shared); print(shared)"
    )
    assert small_torch.python("-c", code).last_line == "['x']"


def test_private_names_come_from_torchs_module(project):
    code = (
        "from cupola.cpp_extension import _get_cuda_arch_flags as flags, ROCM_HOME; "
        "print(flags(), ROCM_HOME)"
    )
    assert (
        project.python("-c", code, TORCH_CUDA_ARCH_LIST="8.0").last_line
        == "['-gencode=arch=compute_80,code=sm_80'] None"
    )


def test_an_assigned_cuda_home_is_honoured(project, tmp_path):
    prelude = f"import cupola.cpp_extension as module; module.CUDA_HOME = {str(tmp_path)!r}"
    error = project.extension({"k.cu": ""}, kind="PyCudaExtension", prelude=prelude).failure()
    assert f"the CUDA_HOME that setup.py assigned is '{tmp_path}'" in error


@pytest.mark.parametrize("variables", [{"CUPOLA_GPU": "none"}, {"TORCH": "cpu"}])
def test_without_gpu_support_neither_cuda_home_nor_nvcc_is_seen(small_torch, variables):
    if "TORCH" in variables:
        (small_torch.torch / "version.py").write_text("__version__ = '2.13.0+cpu'\ncuda = None\n")
    code = (
        "import torch, shutil; from cupola.cpp_extension import *; "
        "print(CUDA_HOME, shutil.which('nvcc'), bool(shutil.which('g++')))"
    )
    assert small_torch.python("-c", code, **variables).last_line == "None None True"
    error = small_torch.extension({"k.cu": ""}, kind="CUDAExtension").failure(**variables)
    assert "this project has CUDA code, but" in error


def test_a_subclass_that_patches_the_compiler_gets_torchs_builder(project):
    subclass = """
    class Mine(BuildExtension.with_options(use_ninja=False)):
        def build_extensions(self):
            usual = self.compiler._compile
            def mine(obj, src, ext, args, post, options):
                usual(obj, src, ext, args, [*post, '-DTEXT="patched"'], options)
            self.compiler._compile = mine
            super().build_extensions()
    """
    built = project.extension(FILES, prelude=subclass, command="Mine", kind="CppExtension").build()
    assert "replaces the compiler's _compile, so torch's own builder runs" in built.output
    assert project.answer() == "patched"


def test_a_wrong_cuda_home_does_not_stop_a_build_without_cuda(project):
    project.extension(FILES, origin="cupola.cpp_extension")
    setup = project.folder / "setup.py"
    setup.write_text(setup.read_text().replace("import *", "import BuildExtension, PyCPUExtension"))
    project.build(CUDA_HOME="/nowhere")
    assert project.answer() == "plain"
