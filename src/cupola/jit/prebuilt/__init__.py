"""Modules that were built ahead of time, and that load with no compiler and no writing.

Each is in `FOLDER/NAME/HASH`, beside a manifest of all that went into it. `finding` compares a
manifest with this machine, and `writing` makes one.
"""

WRITING_VARIABLE = "_CUPOLA_PREBUILD"
FOLDER_NAME = "cupola_prebuilt"
MANIFEST = "manifest.json"
FORMAT = 2
