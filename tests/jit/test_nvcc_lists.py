"""nvcc's lists and options files, among the flags of torch's `load`."""

from projects import answering


def test_each_folder_starts_in_the_build_directory_and_an_options_file_is_reread(
    small_torch, program
):
    small_torch.variables |= program.variables
    files = {
        "k.cu": answering("A B C", "#include <a.h>\n#include <b.h>"),
        "out/a/a.h": '#define A "a"',
        "out/b/b.h": '#define B "b"',
    }
    flags = ["-Ia,b", "--options-file more"]
    call = f"load('tiny', ['module.cpp', 'k.cu'], extra_cuda_cflags={flags}, build_directory='out')"
    code = f"from cupola.cpp_extension import load; print({call}.answer())"
    for value, answer in (("A", "aba"), ("B", "abb")):
        small_torch.write({**files, "out/more": f"-DC={value}"})
        files = {}
        assert small_torch.python("-c", code).last_line == answer
