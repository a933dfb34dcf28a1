"""Lists the repairs for what torch has removed since 1.0. `docs/old-torch.md` describes them."""

from __future__ import annotations

from cupola.compat.repairs.torch import macros, thc

REPAIRS = (*thc.REPAIRS, *macros.REPAIRS)

REMOVED = (*thc.REMOVED,)
