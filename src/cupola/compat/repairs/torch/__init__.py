"""Lists the repairs for what torch has removed since 1.0. `docs/old-torch.md` describes them."""

from __future__ import annotations

from cupola.compat.repairs.torch import headers, macros, names, thc
from cupola.compat.repairs.torch.removed import REMOVED

__all__ = ["REMOVED", "REPAIRS"]

REPAIRS = (*thc.REPAIRS, *headers.REPAIRS, *macros.REPAIRS, *names.REPAIRS)
