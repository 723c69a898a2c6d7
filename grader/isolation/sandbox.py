"""The sandbox: an answer may read Python and its libraries, write in a scratch folder, and nothing else."""

import os
import site
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

import numpy
import torch

from grader.catalogue.loader import IN_HANDOUT
from grader.isolation.landlock import FileRules
from grader.isolation.seccomp import CallRules
from grader.paths import PACKAGE, SOLUTIONS

_SYSTEM = ["/usr/lib", "/usr/lib64", "/lib", "/lib64", "/usr/share/fonts", "/etc/ld.so.cache", "/dev/urandom"]
_HARDWARE = ["/proc/cpuinfo", "/sys/devices/system/cpu"]


class Sandbox:
    def __init__(self, scratch: Path, private: Sequence[Path]) -> None:
        """Prepare the rules and try them in a child. Raises OSError, with the cause, if they cannot be had."""
        packages = [Path(folder) for folder in (*site.getsitepackages(), site.getusersitepackages())]
        # A .pth file can add a folder of installed packages, such as another environment's.
        packages += [Path(folder) for folder in sys.path if folder and any(Path(folder).glob("*.dist-info"))]
        packages += [Path(module.__path__[0]).resolve().parent for module in (numpy, torch)]
        python = [*packages, Path(sysconfig.get_path("stdlib")), Path(sys.base_prefix, "lib")]
        answers = [SOLUTIONS, PACKAGE / IN_HANDOUT, *(folder / "grader" / "_solutions" for folder in packages)]
        readable = [PACKAGE, *python, *map(Path, _SYSTEM + _HARDWARE)]
        self._rules = FileRules(readable, [*answers, *private], scratch), CallRules()
        if (child := os.fork()) == 0:
            try:
                self.enter()
                os._exit(0)
            finally:
                os._exit(1)
        if os.waitpid(child, 0)[1]:
            raise OSError("this system does not let a process restrict itself")

    def enter(self) -> None:
        for rules in self._rules:
            rules.enforce()
