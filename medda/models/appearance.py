"""Telling the kind of image that a network knows from any other, whatever the network.

Confidence cannot: a chest model is sure of its answer for a knee. But each kind of image moves the
middle layers in a direction of its own, away from where pictures of nothing in particular lie.
Another hospital's images share most of that direction, once the parts of it are discounted that
change with the view and the scanner, or among those pictures: Fisher's linear discriminant.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from medda.imaging.augmentation import augment
from medda.imaging.settings import Modality
from medda.models.inference import IMAGES_PER_BATCH, scoring
from medda.runs.known import Appearance, Kind, Tap, directions, levelled, pack, unit_rows

SAMPLES = 64
"""Enough images to measure: more change little."""
FEWEST_OF_A_KIND = 8
"""Fewer are strays, and their mean would say too much about each."""
MOST_KINDS = 4
DEPTHS = (1 / 2, 2 / 3, 5 / 6)
"""Earlier layers see the scanner, and the last ones little but the classes."""
MEMBER = 0.62
"""The share of a kind's median similarity that a known image needs to count towards its centre."""
SHRINKAGE = 0.025
"""Ways in which the images vary by less than this are hardly discounted."""
OF_UNUSUAL = 0.78
"""An image needs this share of the similarity that nine in ten known ones have, varied or not."""
OF_USUAL = 0.5
"""But at least this share of their median, in case the network is thrown by the variation."""
SPREADS_OF_ROOM = 5
"""Diverse images get more room: so many steps from their median to their lower quartile."""

_FOLDS = 4
_PICTURES, _PICTURE_SIDE = 32, 160
_LARGEST_BLOCK = 1 / 6  # Of a network's layers.


def measure_appearance(
    network: nn.Module, images: Tensor, most_kinds: int = MOST_KINDS, modality: Modality = "neutral"
) -> Appearance:
    """From a sample of images, as the network takes them: (n, channels, size, size) in 0 to 1."""
    network.eval()
    layers, rng = _layers_to_tap(network, images[:2]), np.random.default_rng(0)
    pictures = F.interpolate(_pictures(), images.shape[2:], mode="bilinear", antialias=True)
    if images.shape[1] == 1:
        pictures = pictures.mean(dim=1, keepdim=True)
    own, varied, generic = (
        _outputs(network, layers, some)
        for some in (images, augment(images, modality, rng, strong=True), pictures.to(images))
    )
    taps = [
        Tap(layer=layer, origin=pack(levelled(outputs).mean(axis=0)))
        for layer, outputs in zip(layers, generic, strict=True)
    ]
    views = np.stack([directions(taps, own), directions(taps, varied)], axis=1)
    return Appearance(taps=taps, kinds=_kinds(views, directions(taps, generic), most_kinds))


@contextmanager
def watching(network: nn.Module, appearance: Appearance | None) -> Iterator[list[float]]:
    """A list that, after the block, holds the margin of each image that the network saw."""
    margins: list[float] = []
    with tapped(network, [tap.layer for tap in appearance.taps] if appearance else []) as outputs:
        yield margins
    if appearance:
        margins += appearance.margins(_as_arrays(outputs)).tolist()


def _kinds(views: np.ndarray, generic: np.ndarray, most: int) -> list[Kind]:
    """From directions: images × (as it is, varied) × channels, and the pictures'."""
    groups = np.stack(list(islice(_groups(views[:, 0]), most)))

    def centres(members: np.ndarray) -> np.ndarray:
        return np.stack([_discriminant(views[group], generic) for group in members])

    # An image is always like a centre that it has helped to make, so each is held out in turn.
    similarity, folds = np.empty(views.shape[:2]), np.arange(len(views)) % _FOLDS
    for group in groups:
        folds[group] = np.arange(group.sum()) % _FOLDS
    for is_out in (folds == fold for fold in range(_FOLDS)):
        similarity[is_out] = (views[is_out] @ centres(groups & ~is_out).T).max(axis=2)
    unusual, usual = np.percentile(similarity[:, 0], [25, 50])
    of_varied = OF_UNUSUAL * np.percentile(similarity[groups.any(axis=0)], 10)
    least = min(max(of_varied, OF_USUAL * usual), usual - SPREADS_OF_ROOM * (usual - unusual))
    cut = round(float(least), 4)
    return [Kind(centre=pack(centre), least_similarity=cut) for centre in centres(groups)]


def _groups(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Which are of the commonest kind, then of the commonest among the rest, and so on."""
    is_left, fewest = np.ones(len(rows), bool), 1
    while is_left.sum() >= fewest:
        is_member = is_left
        for _ in range(5):
            similarity = rows @ rows[is_member].mean(axis=0)
            is_member = is_left & (similarity >= MEMBER * np.median(similarity[is_member]))
        if is_member.sum() < fewest:
            return
        yield is_member
        is_left, fewest = is_left & ~is_member, FEWEST_OF_A_KIND


def _discriminant(views: np.ndarray, generic: np.ndarray) -> np.ndarray:
    """Their mean over the sum of both covariances, solved among the rows, which are few."""
    rows = views.reshape(-1, views.shape[-1])
    spread = np.vstack([(one - one.mean(axis=0)) / len(one) ** 0.5 for one in (rows, generic)])
    mean, kernel = rows.mean(axis=0), spread @ spread.T + SHRINKAGE * np.eye(len(spread))
    return np.asarray(unit_rows((mean - np.linalg.solve(kernel, spread @ mean) @ spread)[None])[0])


def _layers_to_tap(network: nn.Module, images: Tensor) -> list[str]:
    """The blocks at `DEPTHS`, in the order that they run; failing those, the whole network."""
    blocks = list(_blocks(network, "", _LARGEST_BLOCK * _depth(network)))
    blocks = [name for name in blocks if "disc_encoder" not in name]  # It sees no whole image.
    ran: list[tuple[str, Tensor | None]] = []

    def record(name: str, layer: nn.Module, inputs: object, output: object) -> None:
        ran.append((name, _first_tensor(output)))

    with ExitStack() as hooks, scoring():
        for name in blocks:
            layer = network.get_submodule(name)
            hooks.enter_context(layer.register_forward_hook(partial(record, name)))
        network(images)
    names = [name for name, _ in ran]
    usable = [
        name
        for name, maps in ran
        if maps is not None and maps.ndim in (3, 4) and len(maps) == len(images)
        if names.count(name) == 1
    ]
    if not usable:
        return [""]
    reached = np.cumsum([_depth(network.get_submodule(name)) for name in usable])
    nearest = (np.abs(reached - depth * reached[-1]).argmin() for depth in DEPTHS)
    return list(dict.fromkeys(usable[place] for place in nearest))


def _blocks(module: nn.Module, name: str, most_layers: float) -> Iterator[str]:
    """The largest parts that have no more than so many layers."""
    depth, parts = _depth(module), list(module.named_children())
    if parts and (depth > most_layers or isinstance(module, nn.ModuleList | nn.ModuleDict)):
        for part_name, part in parts:
            yield from _blocks(part, f"{name}.{part_name}".lstrip("."), most_layers)
    elif depth:
        yield name


def _depth(module: nn.Module) -> int:
    """Its convolutions and linear layers."""
    return sum(weight.ndim > 1 for weight in module.parameters())


def _outputs(network: nn.Module, layers: Sequence[str], images: Tensor) -> list[np.ndarray]:
    with tapped(network, layers) as outputs, scoring():
        for batch in images.split(IMAGES_PER_BATCH):
            network(batch)
    return _as_arrays(outputs)


def _as_arrays(outputs: list[list[Tensor]]) -> list[np.ndarray]:
    return [torch.cat(batches).cpu().numpy() for batches in outputs]


@contextmanager
def tapped(network: nn.Module, layers: Sequence[str]) -> Iterator[list[list[Tensor]]]:
    """For each layer, a list that gains the images × channels of each batch."""

    def record(batches: list[Tensor], layer: nn.Module, inputs: object, output: object) -> None:
        maps = _first_tensor(output)
        assert maps is not None
        batches.append(_mean_over_image(maps.detach().float()))

    outputs: list[list[Tensor]] = [[] for _ in layers]
    with ExitStack() as hooks:
        for name, batches in zip(layers, outputs, strict=True):
            layer = network.get_submodule(name)
            hooks.enter_context(layer.register_forward_hook(partial(record, batches)))
        yield outputs


def _first_tensor(output: object) -> Tensor | None:
    first = output[0] if isinstance(output, tuple | list) and output else output
    return first if isinstance(first, Tensor) else None


def _mean_over_image(maps: Tensor) -> Tensor:
    if maps.ndim == 4:  # Channels come first, unless a square shows that they come last.
        return maps.mean(dim=(1, 2) if maps.shape[1] == maps.shape[2] != maps.shape[3] else (2, 3))
    return maps.mean(dim=1) if maps.ndim == 3 else maps


@cache
def _pictures() -> Tensor:
    """Overlapping ellipses under a cloudy texture, from one large and sharp to many and faint.

    Each comes again, turned and varied, and half of those are grey.
    """
    rng, side = np.random.default_rng(0), _PICTURE_SIDE
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)).clip(1 / side)
    across = np.linspace(-1, 1, side)
    plane = across + 1j * across[:, None]

    def colour() -> np.ndarray:
        return (rng.uniform() + rng.normal(0, rng.uniform(0, 0.25), (3, 1))).clip(0, 1)

    def filtered(picture: np.ndarray, gain: np.ndarray) -> np.ndarray:
        return np.fft.irfft2(np.fft.rfft2(picture) * gain)

    pictures = []
    for shapes in np.geomspace(1, 150, _PICTURES).astype(int):
        picture = np.tile(colour()[..., None], (side, side)) * (rng.uniform() > 1 / 3)
        for order in range(shapes):
            middle = complex(*rng.normal(0, min(0.7, 0.06 + 0.2 * order), 2))
            turned = (plane - middle) * np.exp(1j * rng.uniform(0, np.pi))
            wide, high = rng.uniform(0.4, 1.1, 2) / (1 + order) ** 0.4
            picture[:, (turned.real / wide) ** 2 + (turned.imag / high) ** 2 < 1] = colour()
        blur = np.exp(rng.uniform(-1, 1.5))
        picture = filtered(picture, np.exp(-2 * (np.pi * blur * frequency) ** 2))
        noise = rng.normal(size=(side, side)) + rng.normal(0, 0.3, picture.shape)
        cloud = filtered(noise, frequency ** -rng.uniform(0.5, 2.5))
        pictures.append(picture * (1 + rng.uniform(0, 0.4) * cloud / cloud.std()))
    plain = torch.from_numpy(np.clip(pictures, 0, 1)).float()
    varied = augment(plain, "microscopy", rng, strong=True)
    varied[::2] = varied[::2].mean(dim=1, keepdim=True)
    return torch.cat([plain, varied])
