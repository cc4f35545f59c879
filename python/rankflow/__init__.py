"""rankflow: distributed training on dataflow graphs. docs/python.md is the manual."""

from rankflow._library import Error, Status, version

__version__ = version()

__all__ = ["Error", "Status"]
