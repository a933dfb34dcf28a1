"""`cupola cache` shows the cache's size and hits, or clears it."""

from argparse import Namespace

from cupola.cache.store import Store
from cupola.model.errors import writing
from cupola.model.report import count, size
from cupola.model.settings import Settings
from cupola.probe.places import cache_folder


def main(arguments: Namespace, environ: dict[str, str]) -> int:
    settings = Settings.from_variables(environ)
    store = Store(settings, print)
    usage = store.usage()
    if arguments.action == "clear":
        with writing():
            store.clear()
        left = store.usage().size
        print(f"cupola: removed {size(max(usage.size - left, 0))} from {cache_folder(settings)}")
        if left:
            print(f"note: {size(left)} stays, since it is in use or may not be removed")
        return 0
    asked = usage.hits + usage.misses
    rows = {
        "folder": f"{cache_folder(settings)}{'' if settings.cache else ' (turned off)'}",
        "size": f"{size(usage.size)} of {size(settings.cache_size)}",
        "entries": usage.entries,
        "hits": f"{usage.hits} of {asked}" + (f" ({usage.hits / asked:.0%})" if asked else ""),
        "jit": f"{size(usage.work_size)} of the size, in {count(usage.work_folders, 'folder')}",
    }
    print("\n".join(f"{name:9}{value}" for name, value in rows.items()))
    return 0
