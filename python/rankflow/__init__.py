"""rankflow: distributed training on dataflow graphs. docs/python.md is the manual."""

from rankflow._library import Error, Status, version
from rankflow.cluster import Cluster
from rankflow.graph import Graph, Value
from rankflow.session import Session

__version__ = version()

__all__ = ["Cluster", "Error", "Graph", "Session", "Status", "Value"]
