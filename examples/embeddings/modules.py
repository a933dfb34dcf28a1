def add_modules(project):
    """A module for each file of bindings, and a group of them all."""
    sources = sorted(project.root.glob("csrc/bindings/*.cpp"))
    for source in sources:
        project.targets[source.stem] = {
            "module": f"embeddings._{source.stem}",
            "sources": [source.relative_to(project.root)],
            "uses": ["core", "pybind11"],
        }
    project.targets["modules"] = {"kind": "group", "uses": [each.stem for each in sources]}
