"""The content of `shift.json` as rows of text, for the page and the terminal."""

from collections.abc import Mapping
from typing import Any

Content = Mapping[str, Any]
Rows = list[tuple[str, ...]]

PREDICTION_HEADER = ("Predicted class", "Source validation", "Target (95% interval)")


def headline_rows(content: Content) -> Rows:
    return [
        (
            "Site classifier AUC",
            _auc(content),
            "0.5: cannot be told apart. 1: always told apart. With a 95% interval.",
        ),
        ("Proxy A-distance", f"{content['a_distance']:.2f}", "0: alike. 2: no overlap."),
        (
            "MMD test by patient",
            f"p = {_p(content['p_value'])}",
            "How often shuffling patients between the sites gives a gap this large.",
        ),
    ]


def size_rows(content: Content) -> Rows:
    roles = {content["source"]["name"]: " (source)", content["target"]["name"]: " (target)"}
    sites = {one["name"]: one for one in (content["source"], content["target"], *content["sites"])}
    return [
        (
            name + roles.get(name, ""),
            f"{site['images']:,}",
            f"{site['measured']:,}",
            f"{site['units']:,} {site['unit']}s",
        )
        for name, site in sites.items()
    ]


def difference_rows(content: Content) -> Rows:
    return [
        (
            f"{one['name'].capitalize()}: {one['quantity']}",
            f"{one['source']:.4g}",
            f"{one['target']:.4g}",
            f"{one['effect']:+z.2f}",
            "< 0.0001" if one["p_value"] < 1e-4 else _p(one["p_value"]),
        )
        for one in content["differences"]
    ]


def tag_rows(content: Content) -> Rows:
    return [
        (
            tag["title"],
            tag["source"],
            tag["target"],
            "yes" if tag["differs"] else {None: "unknown", 0: "no"}.get(tag["distance"], "unclear"),
        )
        for tag in content["tags"]
    ]


def pair_rows(content: Content) -> Rows:
    return [
        (
            pair["source"],
            pair["target"],
            _auc(pair),
            _p(pair["p_value"]),
            ", ".join(pair["differences"][:3]),
        )
        for pair in content["pairs"]
    ]


def prediction_rows(model: Content) -> Rows:
    return [
        (name, f"{shares['source']:.1%}", _percent(shares["target"]))
        for name, shares in model["predicted"].items()
    ]


def _auc(found: Content) -> str:
    auc, low, high = found["site_auc"], found["site_auc_low"], found["site_auc_high"]
    return f"{auc:.3f}" if low is None else f"{auc:.3f} ({low:.3f} to {high:.3f})"


def _p(value: float) -> str:
    return f"{value:.4f}" if value < 0.01 else f"{value:.2f}"


def _percent(estimate: Content) -> str:
    if estimate["low"] is None:
        return f"{estimate['value']:.1%}"
    return f"{estimate['value']:.1%} ({estimate['low']:.1%} to {estimate['high']:.1%})"
