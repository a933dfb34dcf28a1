import pytest
from projects import answering


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ('["module.cpp", "answr.cpp"]', "the source answr.cpp of tiny does not exist"),
        (
            '["module.cpp", "csrc/*.cpp"]',
            "the pattern csrc/*.cpp, among the sources of tiny, matches nothing",
        ),
        ('__import__("glob").glob("csrc/*.cpp")', "the extension tiny has no sources"),
        ('["module.cpp", "vendor/lib/a.cpp"]', "the git submodule vendor/lib is empty"),
        (
            '["module.cpp"], include_dirs=["vendor/lib/include"]',
            "the git submodule vendor/lib is empty",
        ),
    ],
)
def test_missing_files_are_named_before_any_compile(project, sources, expected):
    project.write(
        {
            ".gitmodules": '[submodule "lib"]\r\n\tpath = vendor/lib\r\n',
            "answer.cpp": answering('""'),
        }
    )
    (project.folder / "vendor/lib").mkdir(parents=True)
    project.setup(
        f'PyCPUExtension("good", ["module.cpp", "answer.cpp"]), PyCPUExtension("tiny", {sources})'
    )
    error = project.failure()
    assert expected in error
    assert "fix: " in error
    assert not list(project.folder.rglob("*.o"))
