"""The pixels of PIL images. Pillow is no dependency: a caller that has an image has imported it."""

import importlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ORIENTATION_TAG = 0x0112
# The modes whose arrays already hold gray or RGB values, and those of plain numbers.
_DIRECT_MODES = {"L", "LA", "RGB", "RGBA", "I", "F"}


def is_image(value: object) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def image_pixels(image: Any, wanted: np.dtype[Any] | None) -> NDArray[Any]:
    """The image as a viewer shows it: upright, and in gray or RGB.

    A 1-bit or 16-bit image becomes uint8, unless its own type is `wanted`, or none is.
    """
    if image.getexif().get(_ORIENTATION_TAG, 1) != 1:
        image = importlib.import_module("PIL.ImageOps").exif_transpose(image)
    if image.mode == "1" or image.mode.startswith("I;16"):
        pixels: NDArray[Any] = np.asarray(image)
        if image.mode == "1":
            pixels = pixels.view(np.uint8) != 0  # Pillow's true is the byte 255.
        if wanted is None or wanted == pixels.dtype.newbyteorder("="):
            return pixels
        return np.asarray(pixels * 255 if image.mode == "1" else pixels >> 8, np.uint8)
    if image.mode in ("La", "RGBa"):  # Premultiplied alpha.
        image = image.convert(image.mode.upper())
    elif image.mode in ("P", "PA"):  # Pillow warns if a palette loses its transparency in one step.
        image = image.convert("RGBA").convert("RGB")
    return np.asarray(image if image.mode in _DIRECT_MODES else image.convert("RGB"))
