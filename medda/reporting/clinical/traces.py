"""The columns of a run's `history.csv`, in words that a reader knows."""

_GUESS = "A guess without the site's labels; higher is better."
_GAP = ("Gap between the sites", "Lower means that they look more alike to the model.")
_DOUBT = ("Indecision at the new site", "Lower means more definite predictions.")
_SITE = ("Telling the sites apart", "Higher means that this has become harder.")

_TRACES = {
    "classification": ("Error on training images", "Lower is better."),
    "source_validation": ("Accuracy at the source", "Balanced, on its validation cases."),
    "importance_weighted": (
        "Fit to similar source cases",
        _GUESS,
    ),
    "dev": ("Estimated fit to the new site", _GUESS),
    "information_maximisation": ("Decisiveness", _GUESS),
    "bnm": ("Confidence and variety", _GUESS),
    "class_ami": ("Agreement with image groups", _GUESS),
    "consistency": ("Change under disturbance", "Lower means steadier predictions."),
    "refinement": ("Change under disturbance", "Lower means steadier predictions."),
    "prevalence": ("Drift in prevalence", "Lower means findings as common as expected."),
    "site": _SITE,
    "site_by_class": ("Telling sites apart by class", _SITE[1]),
    **dict.fromkeys(("lmmd", "cmmd", "jmmd", "mmd", "coral", "discrepancy"), _GAP),
    **dict.fromkeys(("entropy", "confusion", "information", "nuclear_norm"), _DOUBT),
}


def trace_in_words(column: str) -> tuple[str, str]:
    """A short title, and how to read the curve."""
    name = column.removeprefix("loss_")
    if name in _TRACES:
        return _TRACES[name]
    title = name.replace("_", " ").capitalize()
    return (f"{title} penalty", "Training tries to lower it.") if name != column else (title, "")
