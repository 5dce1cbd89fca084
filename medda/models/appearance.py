"""Telling the kind of image that a network knows from any other, whatever the network.

Confidence cannot: a chest model is sure of its answer for a knee. But each kind of image moves the
middle layers in a direction of its own, away from where pictures of nothing in particular lie.
Another hospital's images of the same kind share most of that direction.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from medda.models.inference import IMAGES_PER_BATCH, scoring
from medda.runs.known import Appearance, Kind, Tap, directions, levelled, pack, unit_rows

SAMPLES = 64
"""Enough images to measure: more change little."""
FEWEST_OF_A_KIND = 8
"""Fewer are strays, and their mean would say too much about each."""
MOST_KINDS = 4
DEPTHS = (1 / 2, 2 / 3, 5 / 6)
"""Earlier layers see the scanner, and the last ones little but the classes."""
OF_KNOWN, OF_PICTURES = 0.52, 0.35
"""An image needs this share of the known images' median similarity, plus this share of the
deviation of the generated pictures'. Where those come close, so do other kinds of image."""
MEMBER = 0.62
"""The share of a kind's median similarity that a known image needs to count towards its centre."""
SPREADS_OF_ROOM = 5
"""Diverse images get more room: so many steps from their median to their lower quartile."""

_PICTURES, _PICTURE_SIDE = 32, 160
_LARGEST_BLOCK = 1 / 6  # Of a network's layers.


def measure_appearance(
    network: nn.Module, images: Tensor, most_kinds: int = MOST_KINDS
) -> Appearance:
    """From a sample of images, as the network takes them: (n, channels, size, size) in 0 to 1."""
    network.eval()
    layers = _layers_to_tap(network, images[:2])
    pictures = F.interpolate(_pictures(), images.shape[2:], mode="bilinear", antialias=True)
    if images.shape[1] == 1:
        pictures = pictures.mean(dim=1, keepdim=True)
    own, generic = (_outputs(network, layers, some) for some in (images, pictures.to(images)))
    taps = [
        Tap(layer=layer, origin=pack(levelled(outputs).mean(axis=0)))
        for layer, outputs in zip(layers, generic, strict=True)
    ]
    rows = directions(taps, own)
    centres = np.stack(list(islice(_kinds(rows), most_kinds)))
    unusual, usual = np.percentile((rows @ centres.T).max(axis=1), [25, 50])
    by_chance = (directions(taps, generic) @ centres[0]).std()
    least = min(
        OF_KNOWN * usual + OF_PICTURES * by_chance, usual - SPREADS_OF_ROOM * (usual - unusual)
    )
    kinds = [
        Kind(centre=pack(centre), least_similarity=round(float(least), 4)) for centre in centres
    ]
    return Appearance(taps=taps, kinds=kinds)


@contextmanager
def watching(network: nn.Module, appearance: Appearance | None) -> Iterator[list[float]]:
    """A list that, after the block, holds the margin of each image that the network saw."""
    margins: list[float] = []
    with _tapped(network, [tap.layer for tap in appearance.taps] if appearance else []) as outputs:
        yield margins
    if appearance:
        margins += appearance.margins([np.concatenate(one) for one in outputs]).tolist()


def _kinds(rows: np.ndarray) -> Iterator[np.ndarray]:
    """The centre of the commonest kind, then that of the commonest among the rest, and so on."""
    is_first = True
    while is_first or len(rows) >= FEWEST_OF_A_KIND:
        is_member = np.ones(len(rows), bool)
        for _ in range(5):
            [centre] = unit_rows(rows[is_member].mean(axis=0, keepdims=True))
            similarity = rows @ centre
            is_member = similarity >= MEMBER * np.median(similarity[is_member])
        if not is_first and is_member.sum() < FEWEST_OF_A_KIND:
            return
        yield centre
        rows, is_first = rows[~is_member], False


def _layers_to_tap(network: nn.Module, images: Tensor) -> list[str]:
    """The blocks at `DEPTHS`, in the order that they run; failing those, the whole network."""
    blocks = list(_blocks(network, "", _LARGEST_BLOCK * _depth(network)))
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
    with _tapped(network, layers) as outputs, scoring():
        for batch in images.split(IMAGES_PER_BATCH):
            network(batch)
    return [np.concatenate(batches) for batches in outputs]


@contextmanager
def _tapped(network: nn.Module, layers: Sequence[str]) -> Iterator[list[list[np.ndarray]]]:
    """For each layer, a list that gains the images × channels of each batch."""

    def record(batches: list[np.ndarray], layer: nn.Module, inputs: object, output: object) -> None:
        maps = _first_tensor(output)
        assert maps is not None
        batches.append(_mean_over_image(maps.detach().float()).cpu().numpy())

    outputs: list[list[np.ndarray]] = [[] for _ in layers]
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
    """Overlapping ellipses under a cloudy texture, from one large and sharp to many and faint."""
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
    return torch.from_numpy(np.clip(pictures, 0, 1)).float()
