"""surfaces.csv: each surface's row in each A-scan."""

from pathlib import Path

from octsdk.formats.write_tables import write_per_ascan
from octsdk.result import Result


def write(result: Result, folder: Path) -> None:
    write_per_ascan(folder / "surfaces.csv", result.surface_names, result.surfaces)
