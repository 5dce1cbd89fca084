from zipfile import ZipFile

import numpy as np
import pytest

from medda.data.datasets import ADAPTERS
from medda.data.pixels import require_pixels
from medda.data.sources import find_adapter, read_cases
from medda.errors import InputError
from medda.findings import Findings
from medda.recipe.data import FindingSettings, SeveralFindings
from tests.data.toy_sets import TINY, picture, write_dicom, write_images, write_lines


def kermany(root):
    write_images(
        root,
        "test/NORMAL/NORMAL2-IM-0001-0001-0002.jpeg",
        "train/NORMAL/IM-0001-0001.jpeg",
        "train/PNEUMONIA/person1_bacteria_2.jpeg",
        "train/PNEUMONIA/person1_virus_6_1.jpeg",
    )
    return {
        "patient": ["NORMAL2-IM-0001", "IM-0001", "person1_bacteria", "person1_virus"],
        "label": ["NORMAL", "NORMAL", "PNEUMONIA", "PNEUMONIA"],
        "split": ["test", "train", "train", "train"],
    }


def ham10000(root):
    write_images(root, "HAM10000_images_part_1/ISIC_1.jpg", "HAM10000_images_part_2/ISIC_2.jpg")
    write_lines(
        root / "HAM10000_metadata",
        "lesion_id,image_id,dx,dx_type,age,sex,localization,dataset",
        "HAM_1,ISIC_1,mel,histo,80.0,male,scalp,vidir_modern",
        "HAM_1,ISIC_2,mel,histo,,unknown,scalp,rosendahl",
        "HAM_2,ISIC_3,nv,histo,5.0,male,ear,rosendahl",
    )
    return {
        "patient": ["HAM_1", "HAM_1"],
        "label": ["mel", "mel"],
        "site": ["vidir_modern", "rosendahl"],
        "age": ["80", ""],
        "sex": ["male", ""],
    }


def brain_tumor(root):
    classes = ["glioma_tumor", "meningioma_tumor", "pituitary_tumor"]
    write_images(root, "Testing/no_tumor/1.jpg", *(f"Training/{name}/1.jpg" for name in classes))
    return {"label": ["no_tumor", *classes], "split": ["test", "train", "train", "train"]}


def nih(root):
    write_images(root, *(f"images_00{number}/images/{number}_000.png" for number in range(3)))
    write_lines(root / "test_list.txt", "2_000.png")
    write_lines(root / "train_val_list.txt", "0_000.png", "1_000.png")
    write_lines(
        root / "Data_Entry_2017.csv",
        "Image Index,Finding Labels,Patient ID,Patient Gender,OriginalImage[Width,Height],",
        "0_000.png,Edema|Pneumonia,61,M,1,1,",
        "1_000.png,Pneumothorax,61,M,1,1,",
        "2_000.png,No Finding,5,F,1,1,",
    )
    return {
        "patient": ["61", "61", "5"],
        "label": ["pneumonia", "no pneumonia", "no pneumonia"],
        "split": ["train", "train", "test"],
        "sex": ["M", "M", "F"],
    }


def rsna(root):
    for seed, name in enumerate("ab"):
        write_dicom(root / f"stage_2_train_images/{name}.dcm", seed, PatientID=name, PatientSex="F")
    rows = ["patientId,x,Target", "a,,0", "b,288.0,1", "b,14.0,1"]
    write_lines(root / "stage_2_train_labels.csv", *rows)
    return {"label": ["no pneumonia", "pneumonia"], "sex": ["F", "F"]}


def chexpert(root):
    names = [f"train/patient0000{number}/study1/view1_frontal.jpg" for number in range(4)]
    write_images(root, *names)
    cells = [",1.0", ",0.0", ",-1.0", "1.0,"]
    rows = (f"CheXpert-v1.0/{name},AP,{codes}" for name, codes in zip(names, cells, strict=True))
    write_lines(root / "train.csv", "Path,AP/PA,No Finding,Pneumonia", *rows)
    return {
        "patient": [f"patient0000{number}" for number in range(4)],
        "label": ["pneumonia", "no pneumonia", "", "no pneumonia"],
        "view": ["AP"] * 4,
    }


def tuberculosis(root):
    write_images(
        root,
        "ChinaSet_AllFiles/CXR_png/CHNCXR_0001_0.png",
        "MontgomerySet/CXR_png/MCUCXR_0001_1.png",
        "MontgomerySet/ManualMask/leftMask/MCUCXR_0001_1.png",
    )
    return {
        "patient": ["CHNCXR_0001", "MCUCXR_0001"],
        "label": ["normal", "tuberculosis"],
        "site": ["shenzhen", "montgomery"],
    }


def medmnist(root, name="pneumoniamnist_224.npz", labels=((1,), (0,), (1,))):
    images, labels = np.stack([picture(seed) for seed in range(3)]), np.array(labels)
    splits = {"train_images": images[:2], "train_labels": labels[:2]}
    np.savez(root / name, **splits, val_images=images[2:], val_labels=labels[2:])
    return {
        "label": ["pneumonia", "normal", "pneumonia"],
        "split": ["train", "train", "validation"],
    }


def office(root):
    write_images(root, "amazon/images/bike/1.jpg", "webcam/images/mug/1.jpg")
    return {"label": ["bike", "mug"], "site": ["amazon", "webcam"]}


def labels_of(path, **settings):
    return read_cases(path, findings=FindingSettings(**settings)).table["label"].tolist()


@pytest.mark.parametrize("name", list(ADAPTERS))
def test_each_published_layout_is_recognised_read_and_decodable(name, tmp_path):
    expected = globals()[name](tmp_path)
    assert [other for other in ADAPTERS if ADAPTERS.load(other)().recognises(tmp_path)] == [name]
    cases = read_cases(tmp_path)
    assert cases.table[list(expected)].to_dict("list") == expected
    assert len(set(require_pixels(cases.refs, TINY).digests)) == len(cases)


@pytest.mark.parametrize("name", list(ADAPTERS))
def test_each_adapter_refuses_a_folder_that_lacks_its_dataset(name, tmp_path):
    with pytest.raises(InputError, match=tmp_path.name):
        read_cases(tmp_path, name)


def test_kermany_patients_are_known_in_any_part_of_the_set(tmp_path):
    kermany(tmp_path)
    assert read_cases(tmp_path / "train").table["patient"][0] == "IM-0001"
    assert read_cases(tmp_path / "train/PNEUMONIA").table["patient"][1] == "person1_virus"


def test_kermany_has_no_note_of_other_patients_than_its_own(tmp_path):
    kermany(tmp_path)
    assert read_cases(tmp_path).notes == ()


def test_kaggles_second_copy_of_kermany_is_not_read_twice(tmp_path):
    kermany(tmp_path / "chest_xray")
    kermany(tmp_path / "chest_xray/chest_xray")
    assert len(read_cases(tmp_path)) == 4


def test_a_viewers_export_names_are_not_kermany(tmp_path):
    write_images(tmp_path, "a/IM-0001-0001.jpeg", "b/IM-0001-0002.jpeg")
    assert find_adapter(tmp_path) is None


def test_a_partial_download_is_counted(tmp_path):
    ham10000(tmp_path)
    cases = read_cases(tmp_path)
    assert (cases.unit, cases.notes) == ("lesion", ("Rows of the table whose image is absent: 1.",))


def test_nih_is_used_one_finding_at_a_time(tmp_path):
    nih(tmp_path)
    assert labels_of(tmp_path, finding="edema") == ["edema", "no edema", "no edema"]
    assert labels_of(tmp_path, other_findings="unlabelled") == ["pneumonia", "", "no pneumonia"]
    with pytest.raises(InputError, match="Did you mean 'Edema'"):
        labels_of(tmp_path, finding="oedema")


def test_chexpert_follows_the_policies_and_counts_each_code(tmp_path):
    chexpert(tmp_path)
    assert read_cases(tmp_path).notes == (
        "Labelled by the finding pneumonia: 1 positive; 1 negative; "
        "1 uncertain (-1), taken as unlabelled; 1 blank, taken as negative.",
    )
    assert labels_of(tmp_path, uncertain="positive", blank="unlabelled")[2:] == ["pneumonia", ""]
    assert labels_of(tmp_path, other_findings="unlabelled") == ["pneumonia", "", "", "no pneumonia"]


@pytest.mark.parametrize("nesting", [1, 2])
def test_chexpert_is_read_from_its_four_batches(tmp_path, nesting):
    contents = ["validate & csv", "train 1", "train 2", "train 3"]
    first, *others = (
        f"CheXpert-v1.0 batch {number} ({content})/" * nesting
        for number, content in enumerate(contents, start=1)
    )
    views = [f"patient0000{number}/study1/view1_frontal.jpg" for number in range(4)]
    places = [*others, first + "valid/"]
    write_images(tmp_path, *(place + view for place, view in zip(places, views, strict=True)))
    for split, listed in (("train", views[:3]), ("valid", views[3:])):
        rows = (f"CheXpert-v1.0/{split}/{view},,1.0" for view in listed)
        write_lines(tmp_path / first / f"{split}.csv", "Path,No Finding,Pneumonia", *rows)
    table = read_cases(tmp_path).table
    assert table["patient"].tolist() == [view.partition("/")[0] for view in views]
    assert table["split"].tolist() == ["train", "train", "train", "validation"]


def test_chestmnist_is_used_one_finding_at_a_time(tmp_path):
    medmnist(tmp_path, "chestmnist.npz", np.eye(14, dtype=int)[[1, 6, 1]])
    assert labels_of(tmp_path) == ["no pneumonia", "pneumonia", "no pneumonia"]


def test_published_sets_give_all_their_findings_at_once(tmp_path):
    def lists(name, *findings, **policies):
        settings = SeveralFindings(names=findings, **policies)
        return read_cases(tmp_path / name, findings=settings).table["label"].tolist()

    nih(tmp_path / "nih")
    chexpert(tmp_path / "chexpert")
    medmnist(tmp_path, "chestmnist.npz", np.eye(14, dtype=int)[[1, 6, 1]])
    assert Findings(("Edema", "Pneumonia")).encode(lists("nih")).tolist() == [
        [1, 1],
        [0, 0],
        [0, 0],
    ]
    assert lists("chexpert", "pneumonia") == ["Pneumonia", "No Finding", "", "No Finding"]
    assert lists("chexpert", "pneumonia", "Mass", uncertain="positive")[2] == "Pneumonia|Mass?"
    assert lists("chestmnist.npz") == ["Cardiomegaly", "Pneumonia", "Cardiomegaly"]


def test_an_archive_of_pickles_is_refused(tmp_path):
    np.savez(tmp_path / "x.npz", train_images=np.zeros((1, 4, 4)), train_labels=np.array([{}]))
    with pytest.raises(InputError, match="not from MedMNIST"):
        read_cases(tmp_path / "x.npz")


def test_labels_that_announce_more_than_the_archive_holds_are_refused(tmp_path):
    np.savez(tmp_path / "x.npz", train_images=np.zeros((1, 4, 4)))
    header = {"descr": "<i8", "fortran_order": False, "shape": (10**12, 1)}
    with ZipFile(tmp_path / "x.npz", "a") as archive, archive.open("train_labels.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="announces more"):
        read_cases(tmp_path / "x.npz")


def test_office_home_has_no_images_folders(tmp_path):
    write_images(tmp_path, "Art/Bike/1.jpg", "Real World/Bike/1.jpg")
    assert read_cases(tmp_path, "office").table["site"].tolist() == ["Art", "Real World"]
    assert read_cases(tmp_path / "Art", "office").table["label"].tolist() == ["Bike"]


def test_a_finding_is_refused_where_there_is_none_to_choose(tmp_path):
    kermany(tmp_path)
    with pytest.raises(InputError, match="no table of findings for the recipe's finding"):
        labels_of(tmp_path, finding="edema")


@pytest.mark.parametrize(
    ("folder", "cases", "units"),
    [
        ("kermany/chest_xray/test", 624, 428),
        ("ham10000", 10_015, 7_470),
        ("brain_tumor", 3_264, 3_264),
        ("nih", 1_000, 682),
        ("rsna", 4, 4),
        ("office31", 3_612, 3_612),
    ],
)
def test_real_sets_have_their_known_sizes(real_data, folder, cases, units):
    table = read_cases(real_data / folder).table
    assert (len(table), table["patient"].nunique()) == (cases, units)
    assert (table["label"] != "").all()
