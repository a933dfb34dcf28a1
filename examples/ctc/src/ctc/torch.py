import torch

from . import _ops  # noqa: F401 (importing it registers the operator)


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(context, activations, *rest):
        device = activations.device
        stream = torch.cuda.current_stream(device).cuda_stream if activations.is_cuda else 0
        losses, gradients = torch.ops.ctc.loss(activations, *rest, stream)
        context.save_for_backward(gradients)
        return losses

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context, outer):
        return context.saved_tensors[0] * outer[None, :, None], None, None, None, None


def ctc_loss(activations, labels, input_lengths, label_lengths, blank=0):
    """Each sequence's loss, from activations (steps, batch, classes) and concatenated labels."""
    return _Loss.apply(activations, labels, input_lengths, label_lengths, blank)
