"""Giving trained weights each site's statistics, a calibration and an operating point."""

from medda.label_space import Calibration, LabelSpace
from medda.methods.base import Method
from medda.models.inference import case_logits
from medda.models.model import Model
from medda.models.network import Network
from medda.models.statistics import Statistics, use_statistics
from medda.recipe.data import DataSettings
from medda.runs.card import Labelling, ModelCard, Site
from medda.training.operating_point import summarise_source
from medda.training.plan import Plan
from medda.training.workbench import Workbench

SiteStates = dict[Site, Statistics]
"""What a closed-form method fitted for each site, besides what is measured here."""


def finish(bench: Workbench, plan: Plan, network: Network, fitted: SiteStates) -> Model:
    data, recipe = bench.data, plan.recipe
    sites: tuple[Site, ...] = ("source", "target")
    use_statistics(network, fitted.get("source", {}))
    statistics: SiteStates = {"source": bench.measure(network, "source")}
    source = data.require_source()
    logits, labels = case_logits(network, source.validation.inputs), source.validation.labels
    calibration = Calibration.fit(logits, labels)
    probabilities = calibration.apply(logits)
    decision = LabelSpace(data.classes, data.positive_class).fit_decision(
        probabilities, labels, recipe.decision.rule, recipe.decision.wanted
    )
    summary = summarise_source(
        probabilities, labels, data.classes, decision, source.validation_units
    )
    activations = tuple(map(tuple, bench.class_activations(network)))
    card = ModelCard(
        classes=data.classes,
        method=recipe.method.name,
        synthetic=bench.synthetic,
        preprocessing=recipe.pipeline,
        architecture=plan.architecture(bench.encoder.width),
        sites=sites if plan.strategy.needs.target else sites[::-1],
        calibration=calibration,
        decision=decision,
        labelling=labelling_of(recipe.data),
        source=summary.model_copy(update={"class_activations": activations}),
    )
    use_statistics(network, fitted.get("target", {}))
    if plan.matches_classes:
        statistics["target"] = bench.measure_matched(network, card)
    else:
        statistics["target"] = bench.measure(network, "target")
    return Model(card, network, statistics)


def inherit(bench: Workbench, plan: Plan, network: Network, origin: Model) -> Model:
    """With no source images, calibration and threshold stay those of the source model."""
    statistics: SiteStates = {}
    if "source" in origin.statistics and not issubclass(plan.strategy, Method):
        statistics["source"] = origin.statistics["source"]  # The weights have not moved.
    statistics["target"] = bench.measure(network, "target")
    changes = {"method": plan.recipe.method.name, "sites": tuple(statistics)}
    return Model(origin.card.model_copy(update=changes), network, statistics)


def labelling_of(data: DataSettings) -> Labelling:
    """That of the site which the model is for, and failing that the source's."""
    keys = {"finding", "uncertain", "blank", "other_findings"}
    domains = (*data.test, *data.target, *data.source)
    stated = (domain.model_dump(include=keys, exclude_defaults=True) for domain in domains)
    rename = dict(data.rename)
    for domain in reversed(domains):
        rename |= {old: data.rename.get(new, new) for old, new in domain.rename.items()}
    return Labelling(findings=next(filter(None, stated), {}), rename=rename)
