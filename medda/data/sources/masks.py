"""Segmentation masks, which lie among the images and are not cases.

A name alone proves little, since `seg` is also a white cell and `mask` can be a class. So a mask
is named as one and lies beside its image, or else its pixels are those of a mask.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from medda.data.sources.folder_names import words
from medda.imaging.reading import read_scan
from medda.imaging.refs import ImageRef
from medda.imaging.scan import UnreadableImageError
from medda.names import fold

MASK_WORD = re.compile(
    r"\w*masks?|seg[ms]?|segment(ed|ations?)|labels?(tr|ts|maps?)?|ann(o|ot|otations?)?"
    r"|gt|(ground)?truths?|rois?|contours?"
)
MASK_SUFFIX = re.compile(r"[\W_]+(masks?|seg|segmentation)[\W_]*\d*$")
ANY_SUFFIX = re.compile(r"[\W_]+([^\W\d_]+)\d*$")
IMAGE_WORD = re.compile(r"(images?|imgs?)(tr|ts)?")
MOST_LEVELS = 32
"""The values that a mask can have. A picture has hundreds."""
SAMPLE = 3
"""Files that are decoded, of all that are named alike."""


def find_masks(images: Sequence[ImageRef], root: Path) -> set[ImageRef]:
    """The masks among the images in `root`. If there is nothing else, they are what was meant."""
    stems: dict[Path, dict[ImageRef, str]] = defaultdict(dict)
    for ref in images:
        name = ref.files[0].name.casefold().removesuffix(".gz")
        stems[ref.files[0].parent][ref] = name.rpartition(".")[0] or name
    beside_images = _folders_with_images(list(stems), root)

    masks: set[ImageRef] = set()
    suspects = defaultdict(list)
    for folder, stem_of in stems.items():
        trail = folder.relative_to(root).parts
        if any(
            _is_folder_of_masks(name) and trail[:depth] in beside_images
            for depth, name in enumerate(trail)
        ):
            masks.update(stem_of)
            continue
        place = re.sub(r"\d+", "", "/".join(trail))
        folder_sign, neighbours = _mask_word(place), set(stem_of.values())
        for ref, stem in stem_of.items():
            if (suffix := MASK_SUFFIX.search(stem)) and stem[: suffix.start()] in neighbours:
                masks.add(ref)
            elif sign := _mask_word(stem) or _added_word(stem, neighbours) or folder_sign:
                suspects[place, sign].append(ref)
    for alike in suspects.values():
        if all(map(_has_pixels_of_a_mask, alike[:: -(-len(alike) // SAMPLE)])):
            masks.update(alike)
    return masks if len(masks) < len(images) else set()


def is_named_as_masks(name: str) -> bool:
    return bool(_mask_word(name))


def _mask_word(name: str) -> str:
    return next(filter(MASK_WORD.fullmatch, reversed(words(name))), "")


def _added_word(stem: str, neighbours: set[str]) -> str:
    """The `tumor` of `case7_tumor.png`, where there is a `case7.png`."""
    suffix = ANY_SUFFIX.search(stem)
    return suffix[1] if suffix and stem[: suffix.start()] in neighbours else ""


def _is_folder_of_masks(name: str) -> bool:
    return re.fullmatch(r"masks|segmentations?|labels(t[rs])?", "".join(words(name))) is not None


def _folders_with_images(folders: Sequence[Path], root: Path) -> set[tuple[str, ...]]:
    """The trails of the folders that have one called `images`, or the like, directly in them."""
    trails = [folder.relative_to(root).parts for folder in folders]
    return {
        trail[:depth]
        for trail in trails
        for depth, name in enumerate(trail)
        if IMAGE_WORD.fullmatch(fold(name))
    }


def _has_pixels_of_a_mask(ref: ImageRef) -> bool:
    try:
        pixels = read_scan(ref, volume_index=0).pixels
    except UnreadableImageError as error:
        return error.reason.startswith("it is constant")  # The mask of an image with no lesion.
    marked = pixels[pixels > pixels.min()]
    if len(np.unique(marked)) <= MOST_LEVELS:
        return True
    # JPEG and resizing blur the edges of black and white, and leave little in between.
    # A cell on a bright slide has little in between too, but no black.
    black, between, white = np.histogram(pixels / marked.max(), [0, 0.1, 0.9, 1])[0]
    return bool(min(black, white) > 2 * between)
