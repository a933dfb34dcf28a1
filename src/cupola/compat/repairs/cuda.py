"""Lists the repairs for what CUDA, thrust and CUB have removed or changed."""

from __future__ import annotations

from cupola.compat.repair import Removed, Repair

REPAIRS: tuple[Repair, ...] = ()

REMOVED: tuple[Removed, ...] = ()
