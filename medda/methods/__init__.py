"""The adaptation methods by name. Reading this table imports none of them."""

from typing import TYPE_CHECKING

from medda.registry import Entry, Registry

if TYPE_CHECKING:
    from medda.methods.base import Strategy


BASELINE = "source_only"


METHODS: "Registry[type[Strategy]]" = Registry(
    "method",
    {
        "source_only": Entry("source_only:SourceOnly", "No adaptation: the baseline"),
        "auto": Entry("auto:Auto", "Decides whether and how to adapt, without target labels"),
        "dsan": Entry("dsan:DSAN", "Aligns the sites' features class by class"),
        "dcan": Entry("dcan:DCAN", "Aligns classes on confident target images only"),
        "dan": Entry("dan:DAN", "Aligns whole feature distributions with kernels"),
        "jan": Entry("jan:JAN", "Aligns features and predictions jointly"),
        "ddc": Entry("ddc:DDC", "Aligns feature means"),
        "coral": Entry("coral:DeepCORAL", "Aligns feature covariances"),
        "dann": Entry("dann:DANN", "Hides the site from a discriminator"),
        "cdan": Entry("cdan:CDAN", "DANN, conditioned on the predictions"),
        "daan": Entry("daan:DAAN", "DANN, with a further discriminator per class"),
        "daln": Entry("daln:DALN", "Adversarial, with the classifier as discriminator"),
        "bnm": Entry("bnm:BNM", "Makes target predictions confident and diverse"),
        "mcc": Entry("mcc:MCC", "Lowers class confusion on the target"),
        "consistency": Entry("consistency:Consistency", "Keeps predictions under disturbance"),
        "ssrt": Entry("ssrt:SSRT", "Self-refinement for vision transformers"),
        "linear_coral": Entry("linear:LinearCORAL", "Frozen features: recolours the source"),
        "tca": Entry("linear:TCA", "Frozen features: a subspace where the means agree"),
        "jda": Entry("linear:JDA", "Frozen features: TCA, also class by class"),
        "adabn": Entry("adabn:AdaBN", "Source-free: the target's normalisation statistics"),
        "tent": Entry("tent:Tent", "Source-free: minimises entropy through batch norm"),
        "shot": Entry("shot:SHOT", "Source-free: clusters the target under a fixed classifier"),
    },
    package=__name__,
)
