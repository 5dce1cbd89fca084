"""Simulated scanners: generators of noise and artefacts, and chains of them called profiles."""

from typing import TYPE_CHECKING

from medda.registry import Entry, Registry

if TYPE_CHECKING:
    from medda.scanner.corruption import Corruption


CORRUPTIONS: "Registry[type[Corruption]]" = Registry(
    "corruption",
    {
        "gaussian_noise": Entry("general:GaussianNoise", "Electronic noise, at ImageNet-C levels"),
        "blur": Entry("general:Blur", "A wider point-spread function"),
        "resolution": Entry("general:Resolution", "A coarser detector"),
        "jpeg": Entry("general:Jpeg", "Lossy compression"),
        "gamma": Entry("general:Gamma", "A power-law response"),
        "contrast": Entry("general:Contrast", "A wider display window"),
        "bit_depth": Entry("general:BitDepth", "Fewer grey levels"),
        "low_dose": Entry("xray:LowDose", "X-ray: Poisson noise on the transmitted intensity"),
        "scatter": Entry("xray:Scatter", "X-ray: a veil of scattered photons"),
        "tone_curve": Entry("xray:ToneCurve", "X-ray: a vendor's S-shaped look-up table"),
        "edge_enhancement": Entry("xray:EdgeEnhancement", "X-ray: unsharp masking"),
        "grid_lines": Entry("xray:GridLines", "X-ray: stripes from an anti-scatter grid"),
        "collimation": Entry("xray:Collimation", "X-ray: unexposed borders"),
        "markers": Entry("xray:Markers", "X-ray: burnt-in letters"),
        "rician_noise": Entry("mri:RicianNoise", "MRI: thermal noise in a magnitude image"),
        "bias_field": Entry("mri:BiasField", "MRI: uneven coil sensitivity"),
        "gibbs": Entry("mri:Gibbs", "MRI: ringing from truncated k-space"),
        "spikes": Entry("mri:Spikes", "MRI: stripes from spikes in k-space"),
        "motion": Entry("mri:Motion", "MRI: the patient moves during the acquisition"),
        "ghosting": Entry("mri:Ghosting", "MRI: displaced copies from periodic motion"),
        "illuminant": Entry("dermoscopy:Illuminant", "Dermoscopy: a lamp of another colour"),
        "vignette": Entry("dermoscopy:Vignette", "Dermoscopy: dark corners"),
        "defocus": Entry("dermoscopy:Defocus", "Dermoscopy: a lens out of focus"),
        "hair": Entry("dermoscopy:Hair", "Dermoscopy: hairs across the lesion"),
    },
    package=f"{__name__}.generators",
)
