"""The adaptation methods by name. Reading this table imports none of them."""

from typing import TYPE_CHECKING

from medda.recipe.schema import MethodSettings, Recipe
from medda.registry import Entry, Registry

if TYPE_CHECKING:
    from medda.methods.base import Method


BASELINE = "source_only"


METHODS: "Registry[type[Method]]" = Registry(
    "method",
    {
        "source_only": Entry("base:SourceOnly", "No adaptation: the baseline"),
        "auto": Entry("auto:Auto", "Decides whether and how to adapt, without target labels"),
        "dsan": Entry("discrepancy:DSAN", "Aligns the sites' features class by class"),
        "dcan": Entry("discrepancy:DCAN", "Aligns classes on confident target images only"),
        "dan": Entry("discrepancy:DAN", "Aligns whole feature distributions with kernels"),
        "can": Entry("can:CAN", "Draws classes together and apart, by clustering the target"),
        "wmmd": Entry("discrepancy:WMMD", "DAN, reweighted to the target's mix of classes"),
        "jan": Entry("discrepancy:JAN", "Aligns features and predictions jointly"),
        "ddc": Entry("discrepancy:DDC", "Aligns feature means"),
        "coral": Entry("discrepancy:DeepCORAL", "Aligns feature covariances"),
        "dann": Entry("adversarial:DANN", "Hides the site from a discriminator"),
        "cdan": Entry("adversarial:CDAN", "DANN, conditioned on the predictions"),
        "daan": Entry("adversarial:DAAN", "DANN, with a further discriminator per class"),
        "mada": Entry("adversarial:MADA", "DANN, with a discriminator per class instead"),
        "mixup": Entry("adversarial:Mixup", "DANN, also on mixtures of the two sites"),
        "dann_ib": Entry("adversarial:DANNIB", "DANN, through an information bottleneck"),
        "pada": Entry("pada:PADA", "DANN, for a target that lacks some classes"),
        "adda": Entry("adda:ADDA", "Trains a target encoder to pass for the source's"),
        "wdgrl": Entry("adversarial:WDGRL", "Shrinks a critic's Wasserstein distance"),
        "daln": Entry("adversarial:DALN", "Adversarial, with the classifier as discriminator"),
        "bnm": Entry("predictions:BNM", "Makes target predictions confident and diverse"),
        "mcc": Entry("predictions:MCC", "Lowers class confusion on the target"),
        "consistency": Entry("predictions:Consistency", "Keeps predictions under disturbance"),
        "ssrt": Entry("ssrt:SSRT", "Self-refinement for vision transformers"),
        "linear_coral": Entry("closed_form:LinearCORAL", "Frozen features: recolours the source"),
        "tca": Entry("closed_form:TCA", "Frozen features: a subspace where the means agree"),
        "jda": Entry("closed_form:JDA", "Frozen features: TCA, also class by class"),
        "jpda": Entry(
            "closed_form:JPDA", "Frozen features: parts the classes; lost to source_only on scans"
        ),
        "adabn": Entry("source_free:AdaBN", "Source-free: the target's normalisation statistics"),
        "tent": Entry("source_free:Tent", "Source-free: minimises entropy through batch norm"),
        "shot": Entry(
            "source_free:SHOT", "Source-free: clusters the target under a fixed classifier"
        ),
        "cotta": Entry("cotta:CoTTA", "Source-free: follows a site that keeps changing"),
        "cyclegan": Entry("cyclegan:CycleGAN", "Learns to give target images the source's look"),
        "histogram": Entry("translation:HistogramMatching", "Gives them the source's shades"),
        "fourier": Entry("translation:FourierMatching", "Gives them the source's spectrum"),
        "self_supervised": Entry(
            "self_supervised:SelfSupervised", "Also guesses the rotation of both sites' images"
        ),
        "zero_shot": Entry("prompts:ZeroShot", "Frozen CLIP: classifies by the classes' names"),
        "dapl": Entry("prompts:DAPL", "Frozen CLIP: learns a prompt for each site"),
    },
    package=__name__,
)


def create_method(settings: MethodSettings) -> "Method":
    return METHODS.load(settings.name)(settings)


def baseline_recipe(recipe: Recipe) -> Recipe:
    """The same in everything but the method, and what belongs to that method alone."""
    unadapted = MethodSettings(name=BASELINE, published=recipe.method.published)
    fair = recipe.model_copy(update={"method": unadapted}).changed("train", match_classes=None)
    if recipe.train.learning_rate and create_method(recipe.method).chosen_optimisation.adam:
        fair = fair.changed("train", learning_rate=None)  # Adam's rate is far too low for SGD.
    return fair.changed("model", head=None) if recipe.model.head == "projection" else fair
