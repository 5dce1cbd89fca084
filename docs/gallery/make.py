"""Draw the pictures of docs/scanner-shift.md from phantoms: `python docs/gallery/make.py`."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from medda.data.phantom import Anatomy, cloud, draw_chest, ellipse, inside
from medda.scanner import CORRUPTIONS
from medda.scanner.corruption import SEVERITIES
from medda.scanner.profile import PROFILES
from medda.scanner.virtual import VirtualScanner

SIDE, GAP, CAPTION = 144, 3, 18
X, Y = np.meshgrid(*[np.linspace(-1, 1, SIDE)] * 2)

Tile = tuple[str, np.ndarray]


def chest(rng: np.random.Generator) -> np.ndarray:
    return draw_chest(Anatomy.draw(rng), 0.22, SIDE, rng)[None]


def brain(rng: np.random.Generator) -> np.ndarray:
    """An axial T1 slice: scalp, skull, folded cortex, white matter, ventricles and a lesion."""
    radius = np.hypot(X / (0.68 + 0.04 * Y), Y / 0.84)
    folds = cloud(SIDE, 26, rng)
    white_matter = inside(radius - 0.68 + 0.13 * folds, 0.03)
    sulci = inside(1.0 - folds, 0.25) * inside(0.62 - radius, 0.05)
    fissure = inside(np.abs(X) - 0.012, 0.008) * inside(0.33 - np.abs(Y), 0.03)
    ventricles = ellipse(np.abs(X) - 0.06 - 1.1 * Y**2, Y, 0.05, 0.3, 0.15)
    tissue = (0.42 + 0.2 * white_matter) * (
        1 - 0.7 * np.maximum.reduce([sulci, fissure, ventricles])
    )
    tissue += 0.28 * ellipse(X + 0.32, Y + 0.2, 0.09, 0.11, 0.15)
    scalp = 0.85 * inside(np.abs(radius - 0.97) - 0.03, 0.012)
    return (scalp + tissue * inside(radius - 0.87, 0.012))[None]


def skin(rng: np.random.Generator) -> np.ndarray:
    """A pigmented lesion with an uneven border and a pigment network."""
    radius = np.hypot(X / 0.58, Y / 0.47) + 0.1 * cloud(SIDE, 7, rng)
    network = inside(np.abs(cloud(SIDE, 44, rng)) - 0.3, 0.2)
    melanin = inside(radius - 1, 0.14) * (0.75 + 0.18 * cloud(SIDE, 9, rng) + 0.3 * network)
    melanin += 0.02 * cloud(SIDE, 60, rng)
    tone, absorption = np.array([[0.86, 0.68, 0.62], [0.7, 1.0, 1.25]])[..., None, None]
    return tone * np.exp(-absorption * melanin)


def scanned(spec: str, image: np.ndarray) -> Tile:
    return spec, VirtualScanner(spec)(image[None], "gallery")[0]


def save_sheet(name: str, rows: list[list[Tile]]) -> None:
    width, height = SIDE + GAP, SIDE + CAPTION + GAP
    sheet = Image.new("RGB", (width * max(map(len, rows)), height * len(rows)), "white")
    font = ImageFont.load_default(12)
    for row, tiles in enumerate(rows):
        for column, (caption, image) in enumerate(tiles):
            levels = np.rint(255 * image.clip(0, 1)).astype(np.uint8).transpose(1, 2, 0).squeeze()
            sheet.paste(Image.fromarray(levels), (column * width, row * height + CAPTION))
            ImageDraw.Draw(sheet).text(
                (column * width + 1, row * height + 2), caption, "black", font
            )
    sheet.save(Path(__file__).with_name(f"{name}.jpg"), quality=80, optimize=True)


def main() -> None:
    rng = np.random.default_rng(3)
    phantoms = {"xray": chest(rng), "mri": brain(rng), "dermoscopy": skin(rng)}
    for sheet, modality, image in (
        ("general", "neutral", phantoms["xray"]),
        ("xray", "chest_xray", phantoms["xray"]),
        ("mri", "mri", phantoms["mri"]),
        ("dermoscopy", "dermoscopy", phantoms["dermoscopy"]),
    ):
        rows = [
            [("clean", image), *(scanned(f"{name}:{s}", image) for s in SEVERITIES)]
            for name in CORRUPTIONS
            if CORRUPTIONS.load(name).modality == modality
        ]
        save_sheet(sheet, rows)
    rows = [
        [("clean", image), *(scanned(n, image) for n in PROFILES if n.startswith(prefix))]
        for prefix, image in phantoms.items()
    ]
    save_sheet("profiles", rows)


if __name__ == "__main__":
    main()
