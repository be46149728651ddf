"""Where a scan's pixels lie in the eye."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from octsdk.arrays import Floats
from octsdk.errors import ScanError

Eye = Literal["OD", "OS"]
Pattern = Literal["line", "circle", "raster", "radial", "stack"]
"""A `stack` is several B-scans whose places are unknown."""

PLAUSIBLE_UM = {"lateral": (1.0, 100.0), "axial": (0.5, 20.0), "bscan": (1.0, 3000.0)}
WIDEST_UM = 40_000


@dataclass(frozen=True)
class Spacing:
    """Micrometres between A-scans, between rows, and between the B-scans of a raster."""

    lateral: float
    axial: float
    bscan: float | None = None

    def __post_init__(self) -> None:
        for name, (least, most) in PLAUSIBLE_UM.items():
            value = getattr(self, name)
            if value is None and name == "bscan":
                continue
            if value is None or not least <= value <= most:
                hint = f" If that is millimetres, give {value * 1000:g}." if value and 0 < value < least else ""
                raise ScanError(
                    f"The {name} spacing {value} is implausible: it must be {least:g} to {most:g} micrometres.{hint}"
                )
            object.__setattr__(self, name, float(value))


@dataclass(frozen=True, eq=False)
class Geometry:
    """All that is known of a scan's place. Fundus coordinates are micrometres, x rightwards and y downwards."""

    shape: tuple[int, int, int]
    spacing: Spacing | None
    eye: Eye | None
    pattern: Pattern
    lines_um: Floats | None
    """(B-scans, 2, 2): each B-scan's start and end as (x, y). A circle has its centre for an end."""
    circles: int = 0
    """How many of the last B-scans are circles."""
    upright: bool = True
    """Whether it is known that smaller y is superior."""

    @property
    def covers_area(self) -> bool:
        return self.pattern in ("raster", "radial")

    @property
    def row_um(self) -> float:
        """The height of a row, or 1 where lengths are in pixels."""
        return self.spacing.axial if self.spacing else 1.0

    @property
    def unit(self) -> str:
        return "um" if self.spacing else "px"

    def point_um(self, bscan: int, ascan: float) -> Floats:
        """The fundus coordinates of the centre of an A-scan on a straight B-scan."""
        assert self.lines_um is not None
        start, end = self.lines_um[bscan]
        return start + (end - start) * (ascan + 0.5) / self.shape[2]


def normal_of(lines_um: Floats) -> Floats:
    """The unit vector across the first B-scan, along which a raster steps."""
    along = lines_um[0, 1] - lines_um[0, 0]
    return np.array([-along[1], along[0]]) / np.linalg.norm(along)


def pattern_of(lines_um: Floats) -> Pattern:
    """Tells a raster from a star by the lines themselves, because files do not always say."""
    if len(lines_um) == 1:
        return "line"
    direction = lines_um[:, 1] - lines_um[:, 0]
    direction = direction / np.linalg.norm(direction, axis=1, keepdims=True)
    normal = normal_of(lines_um)
    middles = lines_um.mean(1)
    if np.abs(direction @ normal).max() < 0.02:
        return "raster" if np.ptp(middles @ normal) >= 1 else "stack"
    return "radial" if np.ptp(middles, axis=0).max() < 300 else "stack"


def raster_lines(count: int, width_um: float, step_um: float) -> Floats:
    """Horizontal B-scans, `step_um` further down each time."""
    y_um = np.arange(count) * step_um
    return np.stack([np.stack([np.full(count, x_um), y_um], 1) for x_um in (0.0, width_um)], 1)
