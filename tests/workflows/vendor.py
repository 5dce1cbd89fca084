"""A vendor's scores at a site, and a reader who knows the truth."""

import numpy as np
import pandas as pd
from scipy.special import expit

from medda.tables import read_table


def write_scores(path, patients=600, prevalence=0.4, shift=0.0, seed=0, labelled=False):
    """Two images of each patient. Returns the table with its labels."""
    rng, person = np.random.default_rng(seed), np.arange(patients).repeat(2)
    is_ill = (rng.random(patients) < prevalence)[person]
    logits = 4 * (is_ill - 0.5) + rng.normal(size=patients)[person] + rng.normal(size=len(person))
    table = pd.DataFrame(
        {
            "path": [f"{path.stem}/{number}.dcm" for number in range(len(person))],
            "patient": [f"{number:05}" for number in person],
            "scanner": np.where(person % 2, "Old", "New"),
            "score": expit(logits + shift * np.where(person % 2, 0.5, 1.5)),
            "label": np.where(is_ill, "cancer", "normal"),
        }
    )
    (table if labelled else table.drop(columns="label")).to_csv(path, index=False)
    return table


def fill(worklist, truth, out, rows=None):
    """Label the first rows, and save as CSV."""
    table = read_table(worklist, ["path"])
    table["label"] = table["path"][:rows].map(truth.set_index("path")["label"])
    table.to_csv(out, index=False)
    return out
