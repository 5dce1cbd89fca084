"""Small sets of images, each a different picture for each seed."""

import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

from medda.data.cohort import Cohort
from medda.data.study import Study
from medda.imaging.settings import Preprocessing
from medda.recipe.data import DataSettings

TINY = Preprocessing(modality="chest_xray", image_size=16)


def picture(seed):
    return np.random.default_rng(seed).integers(0, 256, (24, 24), dtype=np.uint8)


def write_image(path, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture(seed)).save(path)
    return path


def write_images(root, *names):
    return [write_image(root / name, seed) for seed, name in enumerate(names)]


def write_dicom(path, seed=0, **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset = Dataset()
    dataset.SOPClassUID = SecondaryCaptureImageStorage
    dataset.SOPInstanceUID = generate_uid()
    dataset.update(tags)
    dataset.set_pixel_data(picture(seed), "MONOCHROME2", 8)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_class_folders(root, first_seed, **counts):
    seeds = iter(range(first_seed, first_seed + sum(counts.values())))
    for name, count in counts.items():
        for seed in (next(seeds) for _ in range(count)):
            write_image(root / name / f"{seed}.png", seed)
    return root


def write_lines(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def write_manifest(path, rows):
    """Each row is a dict of cells, in which `seed` stands for the path of that picture."""
    columns = [name for name in rows[0] if name != "seed"]
    lines = [",".join(["path", *columns])]
    for number, row in enumerate(rows):
        image = f"{path.stem}_images/{number}.png"
        write_image(path.parent / image, row["seed"])
        lines.append(",".join([image, *(str(row[name]) for name in columns)]))
    return write_lines(path, *lines)


def patients(prefix, first_seed, count=12, images=2, **cells):
    """Manifest rows for patients who are in turn normal and sick."""
    return [
        {
            "seed": first_seed + number * images + image,
            "patient": f"{prefix}{number}",
            "label": ("normal", "sick")[number % 2],
            **cells,
        }
        for number in range(count)
        for image in range(images)
    ]


def study_of(seed=0, **data):
    return Study.assemble(Cohort(DataSettings(**data)), TINY, seed)


def exclusions(study):
    excluded = study.case_flow[study.case_flow["excluded"] != ""]
    return excluded.groupby(["domain", "excluded"]).size().to_dict()


def training_view(study):
    """All that training can see of a study."""
    sets = (study.source.train, study.source.validation, study.source.test)
    arrays = [part.pixels for part in sets] + [study.target]
    return (
        study.labels.classes,
        study.labels.positive_class,
        [part.labels.tolist() for part in sets],
        [pixels.take(np.arange(len(pixels))).tobytes() for pixels in arrays],
    )
