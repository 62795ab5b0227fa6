"""The devices that programs run on."""

from dataclasses import dataclass, fields

from sartor import _native


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    """As `compile` takes it: "cpu", "vulkan:0" and so on."""
    kind: str
    """One of "cpu", "discrete", "integrated", "virtual", "software" and "other"."""
    model: str
    driver: str
    memory_bytes: int
    features: list[str]
    problem: str
    """Why Sartor cannot use it; mostly empty, as is `warning`."""
    warning: str


@dataclass(frozen=True)
class KernelPlacement:
    kernel: str
    """Its method, its result and the source nodes that it holds."""
    device: str
    """Either "cpu" or "vulkan"."""
    reason: str
    """For one that a GPU leaves to the CPU."""
    method: str = ""
    """The algorithm, such as "winograd", or else the name of its main op."""
    nodes: tuple[str, ...] = ()
    """Its source nodes. This and `method` are empty where a package stores only `kernel`."""
    arithmetic: str = ""
    """The type in which a CPU kernel multiplies, if it rounds its operands or takes integers."""


def devices() -> list[DeviceInfo]:
    """The CPU, and then each Vulkan device. Where there is none, "vulkan" has the `problem`."""
    names = [field.name for field in fields(DeviceInfo)]
    return [DeviceInfo(*(getattr(device, name) for name in names)) for device in _native.devices()]
