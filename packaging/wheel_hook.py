"""Builds the library and the command with make, and puts them in the wheel."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MakeHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An editable install uses the checkout's own build folder, which `make` keeps up to date.
        is_editable = version == "editable"
        build = os.environ.get("RANKFLOW_BUILD", "build" if is_editable else "build/wheel")
        if not shutil.which("make"):
            raise SystemExit("make is missing: apt-get install make, or conda install make")
        make = ["make", f"-j{len(os.sched_getaffinity(0))}", f"BUILD={build}", "wheel-contents"]
        if subprocess.run(make, cwd=self.root).returncode != 0:
            raise SystemExit("rankflow could not be built; the lines above say why")
        if is_editable:
            return
        build_data["force_include"][str(Path(self.root, build, "wheel-contents"))] = "rankflow"
        # It has machine code, but suits any Python.
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
