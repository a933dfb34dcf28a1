"""A smooth clamp, with a CUDA kernel and a CPU loop."""

import torch  # noqa: F401

from softclip._native import softclip

__all__ = ["softclip"]
