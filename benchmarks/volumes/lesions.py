"""Small lesions in drawn heads, or in real ones: attention against the mean of logits."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import center_of_mass, distance_transform_edt, gaussian_filter, map_coordinates

import medda
from benchmarks import markdown
from medda.data import brain_phantom
from medda.data.brain_phantom import LESION_CONTRASTS, LESION_RADII, SOURCE, SPACING, TARGET, Voxels
from medda.data.phantom import inside
from medda.imaging.discovery import ref_for
from medda.imaging.reading import read_scan
from medda.runs.run import Run

SITES = {
    "source": (SOURCE, 200),
    "target": (TARGET, 100),
    # The target's people under the source's scanner, so that only the site differs.
    "twins": (replace(SOURCE, letter=TARGET.letter), 100),
    # Other people under both, since a share of a small loss is mostly chance in a hundred.
    "further": (replace(TARGET, letter="C"), 300),
    "further_twins": (replace(SOURCE, letter="C"), 300),
}
METRICS = ("auc", "balanced_accuracy")

WARP = 2.5  # Millimetres, in deviations.
LEAST_DEPTH = 22  # Millimetres under the skin.


class RealHeads:
    """Each case is one of a few real heads, posed, stretched and warped anew."""

    def __init__(self, folder: Path) -> None:
        self.heads = []
        for path in sorted(folder.glob("*.nii.gz")):
            scan = read_scan(ref_for(path), volume_index=0)
            assert scan.affine is not None
            spacing = np.linalg.norm(scan.affine[:3, :3], axis=0)
            blur = 0.4 * np.maximum(np.divide(SPACING, spacing) - 1, 0)
            voxels = gaussian_filter(scan.pixels[:, 0], blur)
            is_tissue = voxels > 0.2 * np.percentile(voxels, 99)
            voxels *= 0.45 / np.median(voxels[is_tissue])
            self.heads.append((voxels, spacing, center_of_mass(is_tissue)))

    def __call__(self, has_lesion: bool, rng: np.random.Generator) -> Voxels:
        voxels, spacing, middle = self.heads[rng.integers(len(self.heads))]
        x, y, z = brain_phantom.posed_grid(rng)
        stretched = rng.uniform(1, 1.15, 3) * (1, 1, rng.choice([-1, 1]))
        places = [
            (scale * axis + WARP * brain_phantom.cloud(16, rng)) / step + centre
            for axis, scale, step, centre in zip((z, y, x), stretched, spacing, middle, strict=True)
        ]
        head = map_coordinates(voxels, places, order=1)
        if has_lesion:
            is_head = np.pad(gaussian_filter(head, 2) > 0.15, 1)
            depths = distance_transform_edt(is_head, SPACING)[1:-1, 1:-1, 1:-1]
            centre = rng.choice(np.argwhere(depths > LEAST_DEPTH))
            offsets = zip(np.indices(head.shape, sparse=True), centre, SPACING, strict=True)
            distance = np.sqrt(sum(((axis - at) * step) ** 2 for axis, at, step in offsets))
            spot = inside(distance - rng.uniform(*LESION_RADII), 1.5)
            head += rng.uniform(*LESION_CONTRASTS) * spot
        return head.clip(0, 1)


def measure(heads: Path | None, out: Path, seed: int, settings: list[str]) -> None:
    draw = RealHeads(heads) if heads else brain_phantom.draw_head
    for name, (site, total) in SITES.items():
        if not (out / name).exists():
            shutil.rmtree(unfinished := out / "unfinished", ignore_errors=True)
            brain_phantom.write_site(unfinished, site, total, seed, draw)
            unfinished.rename(out / name)
    markdown.header("Pooling", "Metric", "Source's scanner", "Target's", "With `auto`", "Regained")
    _print("Attention", _row("attention", out, settings))
    _print("Attention, further cases", _further_row(Run(out / "attention"), out))
    _print("Mean of logits", _row("logits", out, settings))


def _print(title: str, results: list[dict[str, Any]]) -> None:
    for metric in METRICS:
        home, before, after = values = [one[metric]["value"] for one in results]
        regained = f"{(after - before) / (home - before):.0%}" if home > before else ""
        markdown.row(title, metric, *(f"{value:.3f}" for value in values), regained)


def _row(pooling: str, out: Path, settings: list[str]) -> list[dict[str, Any]]:
    """The unadapted model's metrics under each scanner, and the adapted one's."""
    run = Run(out / pooling)
    if not run.is_finished:
        paths = {name: out / name for name in ("source", "target")}
        overrides = [f"model.pooling={pooling}", *settings]
        medda.train("brain_volumes", **paths, overrides=overrides, out=run.folder, resume=True)
    abroad = json.loads(run.metrics.read_bytes())
    at_home = _evaluated(run.baseline, out / "twins", out / f"{pooling}_twins")
    return [at_home, abroad["baseline"], abroad["metrics"]]


def _further_row(run: Run, out: Path) -> list[dict[str, Any]]:
    """The same for cases that adaptation has not seen."""
    return [
        _evaluated(run.baseline, out / "further_twins", out / "further_at_home"),
        _evaluated(run.baseline, out / "further", out / "further_before"),
        _evaluated(run, out / "further", out / "further_after"),
    ]


def _evaluated(run: Run, cases: Path, out: Path) -> dict[str, Any]:
    if not Run(out).metrics.exists():
        medda.evaluate(run.folder, cases, out=out)
    return json.loads(Run(out).metrics.read_bytes())["metrics"]
