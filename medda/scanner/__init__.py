"""Simulated scanners: generators of noise and artefacts, and chains of them called profiles."""

from typing import TYPE_CHECKING

from medda.registry import Entry, Registry

if TYPE_CHECKING:
    from medda.scanner.corruption import Corruption


def _entry(location: str, summary: str) -> Entry:
    return Entry(f"medda.scanner.generators.{location}", summary)


CORRUPTIONS: "Registry[type[Corruption]]" = Registry(
    "corruption",
    {
        "gaussian_noise": _entry("general:GaussianNoise", "Electronic noise, at ImageNet-C levels"),
        "blur": _entry("general:Blur", "A wider point-spread function"),
        "resolution": _entry("general:Resolution", "A coarser detector"),
        "jpeg": _entry("general:Jpeg", "Lossy compression"),
        "gamma": _entry("general:Gamma", "A power-law response"),
        "contrast": _entry("general:Contrast", "A wider display window"),
        "bit_depth": _entry("general:BitDepth", "Fewer grey levels"),
        "low_dose": _entry("xray:LowDose", "X-ray: Poisson noise on the transmitted intensity"),
        "scatter": _entry("xray:Scatter", "X-ray: a veil of scattered photons"),
        "tone_curve": _entry("xray:ToneCurve", "X-ray: a vendor's S-shaped look-up table"),
        "edge_enhancement": _entry("xray:EdgeEnhancement", "X-ray: unsharp masking"),
        "grid_lines": _entry("xray:GridLines", "X-ray: stripes from an anti-scatter grid"),
        "collimation": _entry("xray:Collimation", "X-ray: unexposed borders"),
        "markers": _entry("xray:Markers", "X-ray: burnt-in letters"),
        "rician_noise": _entry("mri:RicianNoise", "MRI: thermal noise in a magnitude image"),
        "bias_field": _entry("mri:BiasField", "MRI: uneven coil sensitivity"),
        "gibbs": _entry("mri:Gibbs", "MRI: ringing from truncated k-space"),
        "spikes": _entry("mri:Spikes", "MRI: stripes from spikes in k-space"),
        "motion": _entry("mri:Motion", "MRI: the patient moves during the acquisition"),
        "ghosting": _entry("mri:Ghosting", "MRI: displaced copies from periodic motion"),
        "illuminant": _entry("dermoscopy:Illuminant", "Dermoscopy: a lamp of another colour"),
        "vignette": _entry("dermoscopy:Vignette", "Dermoscopy: dark corners"),
        "defocus": _entry("dermoscopy:Defocus", "Dermoscopy: a lens out of focus"),
        "hair": _entry("dermoscopy:Hair", "Dermoscopy: hairs across the lesion"),
    },
)
