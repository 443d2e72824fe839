"""Installs conda-forge packages into a folder, for setup.sh on a machine without micromamba.

Usage: conda_install.py FOLDER PACKAGE...
"""

import asyncio
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve

CACHE = Path(__file__).resolve().parents[1] / "build/cache/rattler"


async def create(folder: Path, packages: list[str]) -> None:
    gateway = Gateway(cache_dir=CACHE / "index")
    records = await solve(["conda-forge"], packages, gateway=gateway, virtual_packages=VirtualPackage.detect())
    await install(records, folder, cache_dir=CACHE / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]).resolve(), sys.argv[2:]))
