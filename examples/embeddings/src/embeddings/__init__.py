"""Learns embeddings of a graph's nodes."""

from ._config import Config
from ._evaluation import evaluate
from ._graph import load_graph
from ._model import Model
from ._reporting import describe, messages_logged
from ._storage import restore, save
from ._training import train

__all__ = [
    "Config",
    "Model",
    "describe",
    "evaluate",
    "load_graph",
    "messages_logged",
    "restore",
    "save",
    "train",
]
