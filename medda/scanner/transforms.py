"""Any generator or profile as a MONAI transform."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import MapTransform, RandomizableTransform
from monai.utils import convert_to_dst_type, convert_to_numpy

from medda.errors import InputError
from medda.scanner.corruption import Drawn
from medda.scanner.profile import ScannerLike
from medda.scanner.virtual import VirtualScanner


class _RandomScanner(RandomizableTransform):
    def __init__(self, spec: ScannerLike, prob: float = 1.0) -> None:
        RandomizableTransform.__init__(self, prob)
        self.scanner = VirtualScanner(spec)
        self.draws: list[Drawn] = []

    def randomize(self, data: Any = None) -> None:
        super().randomize(data)
        self.draws = self.scanner.draw(self.R.bytes(16).hex())

    def corrupt(self, image: NdarrayOrTensor) -> NdarrayOrTensor:
        if not self._do_transform:
            return image
        array = convert_to_numpy(image, dtype=np.float32)
        if array.ndim not in (3, 4) or not 0 <= array.min() <= array.max() <= 1:
            raise InputError(
                "A scanner takes channels × rows × columns (× slices), from 0 to 1, but got shape "
                f"{array.shape}, from {array.min():g} to {array.max():g}. "
                "Put EnsureChannelFirst and ScaleIntensity before it."
            )
        slices = np.moveaxis(array.reshape(*array.shape[:3], -1), -1, 0)
        result = np.moveaxis(self.scanner.apply(slices, self.draws), 0, -1).reshape(array.shape)
        return convert_to_dst_type(result, image, dtype=np.float32)[0]


class RandScanner(_RandomScanner):
    """`RandScanner("low_dose:3")` on channels × rows × columns (× slices), from 0 to 1."""

    def __call__(self, image: NdarrayOrTensor, randomize: bool = True) -> NdarrayOrTensor:
        """With `randomize=False`, the last draw is replayed."""
        if randomize:
            self.randomize()
        return self.corrupt(image)


class RandScannerd(_RandomScanner, MapTransform):
    """`RandScanner` for dictionaries. All `keys` get the same draw."""

    def __init__(self, keys: KeysCollection, spec: ScannerLike, prob: float = 1.0) -> None:
        _RandomScanner.__init__(self, spec, prob)
        MapTransform.__init__(self, keys)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        self.randomize()
        return {**data, **{key: self.corrupt(data[key]) for key in self.key_iterator(data)}}
