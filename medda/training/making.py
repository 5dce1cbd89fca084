"""The way into training: one plan in, one finished model out."""

from pathlib import Path

from medda.methods.auto import Auto
from medda.models.model import Model
from medda.training.auto import Search
from medda.training.fitting import Fitted, fit
from medda.training.loop import Observer
from medda.training.plan import Plan
from medda.training.workbench import Workbench


def make_model(
    bench: Workbench,
    plan: Plan,
    baseline: Model | None,
    checkpoints: Path,
    observer: Observer | None = None,
) -> Fitted:
    """Training goes on from whatever the folder `checkpoints` holds."""
    if plan.strategy is Auto and baseline:
        fitted = Search(bench, plan, baseline, checkpoints).run()
    else:
        fitted = fit(bench, plan, baseline, checkpoints / f"{plan.recipe.method.name}.pt", observer)
    if (stated := plan.recipe.decision.prevalence) is not None:
        shares = fitted.model.card.labels.shares(stated)
        fitted.model.card = fitted.model.card.at_prevalence(shares)
    return fitted
