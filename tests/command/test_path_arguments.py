from cupola.command.path_arguments import paths_in


def test_prefixes_do_not_multiply_one_another(tmp_path):
    words = [word for n in range(6) for word in ("-iprefix", f"p{n}/", "-iwithprefix", "inc")]
    paths = paths_in(words, tmp_path)
    assert {f"{tmp_path}/p{n}/inc" for n in range(6)} <= paths
    assert len(paths) < 200
