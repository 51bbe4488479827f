"""Installs conda-forge packages where there is no conda: `conda.py PREFIX PACKAGE...`."""

import asyncio
import sys

import rattler


async def create(prefix: str, packages: list[str]) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(sys.argv[1], sys.argv[2:]))
