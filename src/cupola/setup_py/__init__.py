"""Repairs an old `setup.py`, from inside the process that runs it.

`installer/hook/sitecustomize.py` calls `start.start`. That may be in an environment without
Cupola's dependencies, so these modules import other packages only where a repair needs them.
"""
