"""Compares losses and gradients with torch's own, on the device that the argument names."""

import sys

import torch
from ctc.torch import ctc_loss

device = sys.argv[1]
torch.manual_seed(0)
for steps, batch, classes, longest, blank in [
    (50, 8, 20, 20, 0),
    (300, 4, 200, 90, 7),
    (6, 32, 3, 5, 2),
]:
    activations = (3 * torch.randn(steps, batch, classes, device=device)).requires_grad_()
    label_lengths = torch.randint(0, longest + 1, (batch,))
    input_lengths = torch.randint(steps // 2, steps + 1, (batch,))
    labels = torch.randint(0, classes - 1, (int(label_lengths.sum()),))
    labels += labels >= blank
    given = (labels.to(device), input_lengths, label_lengths, blank)

    ours = ctc_loss(activations, *given)
    ours = torch.where(ours.isinf(), 0, ours)
    theirs = torch.nn.functional.ctc_loss(
        activations.double().log_softmax(2), *given, reduction="none", zero_infinity=True
    ).float()
    torch.testing.assert_close(ours, theirs)
    weights = torch.rand(batch, device=device)
    gradients = [torch.autograd.grad(each @ weights, activations) for each in (ours, theirs)]
    torch.testing.assert_close(*gradients)
print(f"losses and gradients agree with torch's on {device}")
