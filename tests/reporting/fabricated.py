"""Run folders like those that training writes, made from drawn scores in a moment."""

import numpy as np
import pandas as pd
import yaml
from scipy.special import softmax

from medda.runs.card import ModelCard
from medda.runs.record import RunRecord
from medda.runs.run import Run
from medda.tables import write_csv

CHEST = ("NORMAL", "PNEUMONIA")
SKIN = ("akiec", "bcc", "bkl", "df", "mel", "nv", "vasc")
SKILL = {"baseline": 0.9, "adabn": 1.4, "model": 1.8}
THRESHOLD = 0.55


def draw_cases(rng, classes, patients, sites, name):
    """One to three images for each patient, who has one label."""
    people = pd.DataFrame(
        {
            "patient": [f"MRN-{name}-{number:05}" for number in range(patients)],
            "site": rng.choice(sites, patients),
            "label": np.resize(classes, patients)
            if len(classes) > 7
            else rng.choice(classes, patients, p=rng.dirichlet(np.full(len(classes), 8))),
            "sex": rng.choice(["F", "M"], patients),
            "age": rng.integers(5, 90, patients).astype(str),
        }
    )
    cases = people.loc[people.index.repeat(rng.choice([1, 1, 1, 2, 3], patients))]
    cases.insert(0, "path", [f"/scans/{name}/IMG_{number:05}.dcm" for number in range(len(cases))])
    return cases.reset_index(drop=True)


def predict(cases, classes, skill, rng, difficulty):
    truth = np.equal.outer(cases["label"].to_numpy(), classes)
    logits = skill * truth + difficulty + rng.normal(0, 0.5, truth.shape)
    probabilities = softmax(1.5 * logits, axis=1)
    chosen = (
        probabilities.argmax(axis=1) if len(classes) > 2 else (probabilities[:, 1] >= THRESHOLD) * 1
    )
    table = cases[["path", "patient", "site", "label"]].assign(prediction=np.array(classes)[chosen])
    table[[f"prob_{name}" for name in classes]] = probabilities
    return table.join(cases[["sex", "age"]])


def fabricate_run(
    root,
    classes=CHEST,
    *,
    skill=SKILL,
    patients=80,
    sites=("North", "South"),
    labelled=True,
    **record,
):
    """`skill` says which models exist and how good each is; `record` overrides run.json."""
    folder, rng = Run(root), np.random.default_rng(0)
    target = draw_cases(rng, classes, patients, sites, "target")
    source = draw_cases(rng, classes, patients, ["Home"], "source")
    trained = record.get("command", "train") == "train"
    places = {"baseline": folder.baseline.predictions, "adabn": folder.adabn_predictions}
    difficulty = rng.normal(0, 0.7, (len(target), len(classes)))
    for role, level in skill.items():
        table = predict(target, classes, level, rng, difficulty)
        write_csv(
            table if labelled else table.assign(label=""), places.get(role, folder.predictions)
        )
    for outputs in [folder] + [folder.baseline] * ("baseline" in skill):
        _card(classes, record.get("synthetic", False)).write(outputs.card)
        if trained:
            noise = rng.normal(0, 0.7, (len(source), len(classes)))
            write_csv(predict(source, classes, 2.8, rng, noise), outputs.source_predictions)

    parts = [
        target.assign(
            domain="target",
            split="adaptation",
            excluded="",
            label=target["label"] if labelled else "",
        )
    ]
    if trained:
        rest = draw_cases(rng, classes, 4 * patients, ["Home"], "rest")
        split = np.where(rest.index < len(rest) // 5, "validation", "train")
        rest = rest.assign(domain="source", split=split, excluded="")
        rest.loc[0, ["split", "excluded"]] = (
            "",
            "unreadable",
        )
        parts = [rest, source.assign(domain="source", split="test", excluded=""), *parts]
        _write_training(folder, rng)
    write_csv(pd.concat(parts), folder.cases)
    RunRecord(**_RECORD | record).write(folder.record)
    return root


_RECORD = {
    "command": "train",
    "created": "2026-03-02T10:15:00Z",
    "method": "dsan",
    "synthetic": False,
    "transductive": True,
    "simulated_shift": False,
    "unit": "patient",
    "source_unit": "patient",
    "packages": {"medda": "0.1.0", "torch": "2.6.0"},
    "hardware": "2 CPU cores",
    "fingerprints": {"source": "5f3a" * 16, "target": "c01d" * 16},
    "timings": {"decoding": 21.4, "training": 288.0},
}


def _write_training(folder, rng):
    steps = np.arange(1, 251)
    history = {
        "step": steps,
        "classification": 0.7 * np.exp(-steps / 60) + rng.uniform(0.05, 0.15, len(steps)),
        "validation_auc": np.where(steps % 50, np.nan, 0.99 - 2 / steps),
    }
    write_csv(pd.DataFrame(history), folder.history)
    recipe = {
        "seed": 0,
        "data": {"source": {"path": "/scans/source"}},
        "model": {"backbone": "resnet18.tv_in1k", "weights": "/scans/start.safetensors"},
        "method": {"name": "dsan", "weight": 0.5},
        "train": {"steps": 250, "batch_size": 16},
        "report": {"primary_endpoint": "auc", "resamples": 200},
    }
    folder.recipe.write_text(yaml.safe_dump(recipe))


def _card(classes, synthetic):
    size = len(classes)
    binary = {"rule": "youden", "positive_class": classes[1], "threshold": THRESHOLD}
    return ModelCard(
        classes=classes,
        method="dsan",
        synthetic=synthetic,
        preprocessing={"modality": "chest_xray", "image_size": 128},
        architecture={
            "backbone": "resnet18.tv_in1k",
            "freeze": "early",
            "head": "plain",
            "width": 256,
        },
        sites=("source", "target"),
        calibration={"temperature": 1, "bias": [0] * size},
        decision=binary if size == 2 else {"rule": "balanced_argmax"},
        source={
            "prevalence": [1 / size] * size,
            "mean_probabilities": [1 / size] * size,
            "confusion": np.eye(size, dtype=int).tolist(),
            "validation_units": size,
            "confidence_quantiles": np.linspace(0.5, 1, 101).tolist(),
            "test_metrics": {"auc": 0.99, "accuracy": 0.96, "balanced_accuracy": 0.95},
        },
    )
