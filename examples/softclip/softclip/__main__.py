"""Runs the extension on the GPU if there is one, and checks it against torch."""

import torch

from softclip import softclip

device = "cuda" if torch.cuda.is_available() else "cpu"
x = torch.linspace(-10, 10, 100_001, device=device)
torch.testing.assert_close(softclip(x, 2.0), x * 2 / (2 + x.abs()))
print(f"softclip agrees with torch on {device}: {softclip(x[::25_000], 2.0).tolist()}")
