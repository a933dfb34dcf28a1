"""Lists the repairs for what torch has removed since 1.0."""

from __future__ import annotations

from cupola.compat.repair import Header, Removed, Repair

REPAIRS = (
    Repair(
        "AT_DISPATCH takes the scalar type of tensor.type(), as it did up to torch 2.5",
        symptom=r"DeprecatedTypeProperties",
        usage=r"\bAT_DISPATCH_\w+ \s* \( [^;{\"]*? \b type \s* \(",
        lacks=(Header("ATen/Dispatch.h", r"scalar_type\( \s* const \s+ at::DeprecatedType"),),
        shims="dispatch_type",
    ),
)

REMOVED: tuple[Removed, ...] = ()
