"""Lists the repairs for what newer compilers, standards and C libraries refuse."""

from __future__ import annotations

from cupola.compat.repair import Repair

REPAIRS: tuple[Repair, ...] = ()
