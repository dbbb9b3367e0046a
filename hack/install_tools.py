"""Install the programs the tests run (etcd, kube-apiserver, helm, ...) from conda-forge into a directory.

py-rattler is a conda installer that pip can install, so a machine needs neither root nor conda.
"""

import asyncio
import sys
from pathlib import Path

import rattler

PACKAGES = [
    "actionlint",
    "curl",
    "etcd",
    "kubernetes-client 1.34.*",
    "kubernetes-helm",
    "kubernetes-server 1.34.*",
    "nginx",
    "shellcheck",
]


async def install(prefix: Path) -> None:
    records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]).resolve()))
