"""Lists the repairs for headers that others used to bring along, and no longer do."""

from __future__ import annotations

from cupola.compat.repair import Repair

REPAIRS: tuple[Repair, ...] = ()
