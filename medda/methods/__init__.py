"""The adaptation methods by name. Reading this table imports none of them."""

from typing import TYPE_CHECKING

from medda.registry import Entry, Registry

if TYPE_CHECKING:
    from medda.methods.base import Strategy


BASELINE = "source_only"


def _entry(location: str, summary: str) -> Entry:
    return Entry(f"medda.methods.{location}", summary)


METHODS: "Registry[type[Strategy]]" = Registry(
    "method",
    {
        "source_only": _entry("source_only:SourceOnly", "No adaptation: the baseline"),
        "auto": _entry("auto:Auto", "Decides whether and how to adapt, without target labels"),
        "dsan": _entry("dsan:DSAN", "Aligns the sites' features class by class"),
        "dcan": _entry("dcan:DCAN", "Aligns classes on confident target images only"),
        "dan": _entry("dan:DAN", "Aligns whole feature distributions with kernels"),
        "jan": _entry("jan:JAN", "Aligns features and predictions jointly"),
        "ddc": _entry("ddc:DDC", "Aligns feature means"),
        "coral": _entry("coral:DeepCORAL", "Aligns feature covariances"),
        "dann": _entry("dann:DANN", "Hides the site from a discriminator"),
        "cdan": _entry("cdan:CDAN", "DANN, conditioned on the predictions"),
        "daan": _entry("daan:DAAN", "DANN, with a further discriminator per class"),
        "daln": _entry("daln:DALN", "Adversarial, with the classifier as discriminator"),
        "bnm": _entry("bnm:BNM", "Makes target predictions confident and diverse"),
        "mcc": _entry("mcc:MCC", "Lowers class confusion on the target"),
        "consistency": _entry("consistency:Consistency", "Keeps predictions under disturbance"),
        "ssrt": _entry("ssrt:SSRT", "Self-refinement for vision transformers"),
        "linear_coral": _entry("linear:LinearCORAL", "Frozen features: recolours the source"),
        "tca": _entry("linear:TCA", "Frozen features: a subspace where the means agree"),
        "jda": _entry("linear:JDA", "Frozen features: TCA, also class by class"),
        "adabn": _entry("adabn:AdaBN", "Source-free: the target's normalisation statistics"),
        "tent": _entry("tent:Tent", "Source-free: minimises entropy through batch norm"),
        "shot": _entry("shot:SHOT", "Source-free: clusters the target under a fixed classifier"),
    },
)
