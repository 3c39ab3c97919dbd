"""The pages of a TIFF, and the values of those that Pillow would refuse or cut down to 8 bits."""

import io
import re
from typing import cast

import cv2
import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from toolkit.loader.media.checks import MAX_IMAGE_PIXELS, check_pixels
from toolkit.loader.media.choices import say_once
from toolkit.loader.media.still import from_opencv, upright

_ALPHA = {EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA}
_CHANNELS = re.compile(r'(?m)(^channels=|\bSizeC=")(?!1\b)\d')  # In ImageJ's and OME's descriptions.
_COLOUR_BANDS: dict[int, int] = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}


class TiffStack:
    """The pages that are like the first full one. Thumbnails, masks and the levels of a pyramid are no frames."""

    def __init__(self, path: str, data: bytes) -> None:
        self._path, self._data = path, data
        pages = [page.aspage() for page in TiffFile(io.BytesIO(data), is_ome=False, is_lsm=False).pages]
        full = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        first = full[0]
        self._pages = [page for page in full if (page.shape, page.dtype) == (first.shape, first.dtype)]
        self.orientation = int(first.tags.valueof("Orientation", 1))
        self.size = int(first.imagewidth), int(first.imagelength)
        check_pixels(path, self.size, 4 * MAX_IMAGE_PIXELS // max(first.samplesperpixel * first.imagedepth, 4))
        if len(self._pages) < len(full):
            say_once(path, "its pages differ in size or type, so only those like the first are used")
        stated = re.search(r"^images=(\d{1,9})", first.description, re.MULTILINE)  # As ImageJ writes it.
        if first.imagedepth > 1 or (stated and int(stated[1]) > len(pages)):
            say_once(
                path, "it holds a stack within one page, of which only the first picture is used. Save it as pages"
            )
        if len(self) > 1 and _CHANNELS.search(first.description):
            say_once(path, "it has a page for each channel, and every page counts as a frame. Merge them into RGB")
        elif len(self) > 1:
            say_once(path, "its pages are read as the frames of a clip")

    def __len__(self) -> int:
        return len(self._pages)

    def page_number(self, number: int) -> int:
        return cast(int, self._pages[number].index)

    def values(self, number: int) -> np.ndarray | None:
        """Upright `[H, W, C]`, or None for an ordinary page, which Pillow reads in more compressions."""
        page = self._pages[number]
        colours = _COLOUR_BANDS.get(page.photometric)
        if colours is None:
            return None
        has_alpha = page.samplesperpixel == colours + 1 and bool(_ALPHA.intersection(page.extrasamples))
        has_bands = page.samplesperpixel > colours + has_alpha
        beyond_pillow = page.dtype == np.int8 or (page.dtype == np.uint8 and self._data.startswith(b"MM\0+"))
        if page.bitspersample <= 8 and not (beyond_pillow or has_bands):
            return None
        values = self._stored(page)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            values = -values if values.dtype.kind == "f" else ~values
        if not has_bands:
            return values
        if values.shape[2] != 3:
            choice = "it has bands that are not colours, so the first three are red, green and blue (of two, the first"
            say_once(self._path, f"{choice} is grey). Save the ones that matter as RGB")
        return np.ascontiguousarray(values[..., : 3 if values.shape[2] > 2 else 1])

    def _stored(self, page: TiffPage) -> np.ndarray:
        try:
            planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        except (ValueError, NotImplementedError, ImportError):
            # Without imagecodecs, tifffile lacks LZW and packed bits. OpenCV has them, for up to four bands.
            data, at = np.frombuffer(self._data, np.uint8), cast(int, page.index)
            if page.samplesperpixel in (1, 3, 4) and page.planarconfig == 1:
                for values in cv2.imdecodemulti(data, cv2.IMREAD_UNCHANGED, range=(at, at + 1))[1]:
                    return from_opencv(values)
            raise
        return upright(np.concatenate(planes, axis=2), self.orientation)
