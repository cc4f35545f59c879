"""rankflow: distributed training on dataflow graphs. docs/python.md is the manual."""

from rankflow._library import Error, Status, version
from rankflow.cluster import Cluster
from rankflow.graph import Graph, Value
from rankflow.model import Model, load
from rankflow.run import Run
from rankflow.session import Session
from rankflow.training import train

__version__ = version()

__all__ = [
    "Cluster",
    "Error",
    "Graph",
    "Model",
    "Run",
    "Session",
    "Status",
    "Value",
    "load",
    "train",
]
