"""The layers of `resnet` and `mobilenet`, from which every side builds its model."""

from __future__ import annotations

from dataclasses import dataclass

SIDE, COLOURS = 32, 3  # of an image
IMAGES = "images"  # what the first unit reads
MOMENTUM, EPSILON = 0.9, 1e-5  # of the batch norms


@dataclass(frozen=True)
class Unit:
    """A `same` convolution without a bias, a batch norm, and perhaps a shortcut and a ReLU."""

    name: str
    source: str
    channels: int
    filters: int
    size: int = 3
    stride: int = 1
    depthwise: bool = False
    shortcut: str = ""  # the unit whose output is added
    relu: bool = True

    @property
    def kernel_shape(self) -> tuple[int, int, int, int]:
        return (self.size, self.size, self.channels, 1 if self.depthwise else self.filters)


def resnet20() -> list[Unit]:
    units = [Unit("stem", IMAGES, COLOURS, 16)]
    for i, width in enumerate([16] * 3 + [32] * 3 + [64] * 3):
        source, channels = units[-1].name, units[-1].filters
        shortcut, stride = source, width // channels
        if stride > 1:
            shortcut = f"projection{i}"
            units.append(Unit(shortcut, source, channels, width, 1, stride, relu=False))
        units.append(Unit(f"first{i}", source, channels, width, stride=stride))
        units.append(Unit(f"second{i}", f"first{i}", width, width, shortcut=shortcut))
    return units


def mobilenet() -> list[Unit]:
    """The first MobileNet, with no stride in its stem since the images are small."""
    units = [Unit("stem", IMAGES, COLOURS, 32)]
    for i, width in enumerate([64, 128, 128, 256, 256] + [512] * 6 + [1024] * 2):
        source, channels = units[-1].name, units[-1].filters
        stride = width // channels if i else 1
        units.append(Unit(f"depthwise{i}", source, channels, channels, 3, stride, depthwise=True))
        units.append(Unit(f"pointwise{i}", f"depthwise{i}", channels, width, 1))
    return units


# The last unit's mean over the pixels goes into the workload's dense layer.
UNITS = {"resnet": resnet20(), "mobilenet": mobilenet()}
