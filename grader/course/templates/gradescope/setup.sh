#!/usr/bin/env bash
# Gradescope runs this once, as root, to build the autograder's image.
set -euo pipefail
cd "$(dirname "$0")"

# Ubuntu 22.04's python3.11 is a release candidate, on which torch cannot build an optimizer.
usable() {
    "$1" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11) or sys.version_info[3] != "final")' 2>/dev/null
}
for python in python3.11 python3.12 python3 ""; do usable "$python" && break; done
if [ -z "$python" ]; then
    if ! python3 -m pip --version >/dev/null 2>&1; then
        apt-get update
        DEBIAN_FRONTEND=noninteractive apt-get install -y python3-pip
    fi
    # conda-forge's Python, through the conda project's own library.
    python3 -m pip install --no-cache-dir --upgrade --only-binary :all: --target installer 'py-rattler>=0.30,<0.31'
    PYTHONPATH=installer python3 - <<'PYTHON'
import asyncio, os, rattler

async def install():
    packages = await rattler.solve(["conda-forge"], ["python=3.11"], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, os.path.abspath("python"), show_progress=False)

asyncio.run(install())
PYTHON
    python="$PWD/python/bin/python"
fi

"$python" -m venv venv
# PyPI's torch brings gigabytes of CUDA. An empty TORCH_INDEX leaves the choice to pip's own settings.
index="${TORCH_INDEX-https://download.pytorch.org/whl/cpu}"
if [ -n "$index" ]; then
    venv/bin/pip install --no-cache-dir --no-deps --constraint constraints.txt --index-url "$index" torch
fi
venv/bin/pip install --no-cache-dir --constraint constraints.txt --requirement requirements.txt
PYTHONUTF8=1 PYTHONPATH="$PWD" venv/bin/python -m grader.course.gradescope.trial "$PWD"
