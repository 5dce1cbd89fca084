"""Putting the frames of a series or a multi-frame file in anatomical order."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from medda.imaging.dicom_tags import frame_tags, numbers
from medda.imaging.scan import DecodingError, choose_volume

_COSINE_TOLERANCE = 0.01
_POSITION_DECIMALS = 2  # Of a millimetre.


class Frame(NamedTuple):
    path: Path
    header: Dataset
    number: int
    """Within its file, from 0."""

    @property
    def position(self) -> list[float]:
        tags = frame_tags(self.header, self.number, "PlanePositionSequence")
        return numbers(tags, "ImagePositionPatient")

    @property
    def orientation(self) -> list[float]:
        tags = frame_tags(self.header, self.number, "PlaneOrientationSequence")
        return numbers(tags, "ImageOrientationPatient")


def arrange(frames: list[Frame], volume_index: int | None) -> tuple[list[Frame], np.ndarray | None]:
    """One volume's frames in order, and the directions of its frame, row and column axes.

    Frames are ordered by position along their normal. Where positions repeat, as in a dynamic or
    diffusion scan, the repeats are further volumes. Frames with no geometry, or all at one
    place like a cine loop, go by instance number and have no directions.
    """
    frames = sorted(frames, key=lambda frame: numbers(frame.header, "InstanceNumber"))
    orientations = [frame.orientation for frame in frames]
    if any(len(orientation) != 6 for orientation in orientations):
        return frames, None
    if np.ptp(orientations, axis=0).max() > _COSINE_TOLERANCE:
        raise DecodingError(
            "its slices lie in different planes, as a localiser's do; "
            "give each plane a folder of its own"
        )
    along_row, down_column = np.reshape(orientations[0], (2, 3))
    normal = np.cross(along_row, down_column)
    at_depth = defaultdict(list)
    for frame in frames:
        if len(position := frame.position) != 3:
            return frames, None
        at_depth[round(float(normal @ position), _POSITION_DECIMALS)].append(frame)
    if len(at_depth) == 1:
        return frames, None
    repeats = {len(same_place) for same_place in at_depth.values()}
    if len(repeats) > 1:
        raise DecodingError(
            "some slice positions occur more often than others; "
            "remove copied files, or restore missing ones"
        )
    chosen = choose_volume(repeats.pop(), volume_index)
    ordered = [at_depth[depth][chosen] for depth in sorted(at_depth)]
    return ordered, np.column_stack([normal, down_column, along_row])
