"""Runs an ONNX graph on a device. Knows nothing of OCT."""

from octengines.runner import BackendError, Graph, Runner
from octengines.selection import BACKENDS, PRECISIONS, Engine, candidate_engines

__all__ = ["BACKENDS", "PRECISIONS", "BackendError", "Engine", "Graph", "Runner", "candidate_engines"]
