"""The CTC loss. `ctc.torch` needs a build that found torch."""
