import json
import re
from base64 import b64decode
from io import BytesIO

import pandas as pd
import pytest
from PIL import Image

import medda
from medda.files import new_folder
from tests.data.pictures import picture, recompressed
from tests.data.toy_sets import write_images
from tests.workflows.outputs import text_of

HOSTILE = "<script>$x$"


def write_set(folder, rows, name="cases.csv"):
    """Each row is a picture's seed, then the label, patient and split."""
    folder.mkdir(exist_ok=True)
    for seed, *_ in rows:
        picture(seed).save(folder / f"scan{seed}.png")
    table = [(f"scan{seed}.png", *rest) for seed, *rest in rows]
    pd.DataFrame(table, columns=["path", "label", "patient", "split"]).to_csv(
        folder / name, index=False
    )
    return folder / name


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flawed")
    rows = [(n, ("ill", HOSTILE)[n % 2], f"MRN{n}", ("train", "test")[n >= 12]) for n in range(20)]
    rows[19] = (19, HOSTILE, "MRN11", "test")
    manifest = write_set(folder, rows)
    (folder / "scan0.png").write_bytes(b"")
    Image.new("L", (96, 96), 128).save(folder / "scan1.png")
    picture(2).save(folder / "scan12.png")
    recompressed(picture(4)).save(folder / "scan13.png")
    return manifest


@pytest.fixture(scope="module")
def audited(flawed, tmp_path_factory):
    return medda.audit(flawed, out=tmp_path_factory.mktemp("audit"), formats="all").folder


def test_every_planted_flaw_is_counted(audited):
    content = json.loads((audited / "audit.json").read_text())
    assert content["parts"] == [
        {"name": "cases: train", "images": 12, "patients": 12, "unreadable": 1, "constant": 1},
        {"name": "cases: test", "images": 8, "patients": 8, "unreadable": 0, "constant": 0},
    ]
    assert content["overlaps"][0] == {
        "part": "cases: test",
        "other": "cases: train",
        "patients": 1,
        "images_of_those_patients": 1,
        "images_with_a_copy": 2,
    }
    assert [content["duplicates"][key] for key in ("groups", "images", "exact")] == [2, 4, 2]
    assert content["conflicts"] == [{"labels": [HOSTILE, "ill"], "groups": 1, "images": 2}]
    assert [row["counts"]["ill"] for row in content["balance"]] == [5, 4]
    assert content["findings"][0] == "1 patient in more than one split or set."
    assert len(content["findings"]) == 6


def test_the_tables_name_the_files(audited, flawed):
    def scan(number):
        return str(flawed.parent / f"scan{number}.png")

    pairs = pd.read_csv(audited / "duplicates.csv")
    assert list(pairs) == ["path_a", "path_b", "similarity"]
    assert pairs.iloc[:, :2].to_numpy().tolist() == [[scan(2), scan(12)], [scan(4), scan(13)]]
    problems = pd.read_csv(audited / "problems.csv")
    assert problems.groupby(problems["problem"].str.split(":").str[0])["path"].agg(
        set
    ).to_dict() == {
        "unreadable": {scan(0), scan(1)},
        "patient in several splits or sets": {scan(11), scan(19)},
        "copy in another split or set": {scan(2), scan(12), scan(4), scan(13)},
        "copy with another label": {scan(4), scan(13)},
    }


def test_by_default_no_format_shows_a_patient_file_or_image(audited):
    report = [*audited.glob("audit.*"), audited / "tables.tex", *audited.glob("*/*")]
    suffixes = {".html", ".pdf", ".xlsx", ".csv", ".json", ".md", ".tex", ".svg"}
    assert {path.suffix for path in report} == suffixes
    for path in report:
        assert not re.search(r"MRN|scan\d|image/png", text_of(path))
    assert not list(audited.glob("contact_sheet*"))


def shareable_text(folder):
    pages = ("audit.html", "audit.json", "contact_sheet.html")
    return " ".join(text_of(folder / name) for name in pages)


@pytest.mark.parametrize(
    ("folders", "given"),
    [
        ("Garcia Novak Okafor", "."),
        ("normal pneumonia Garcia", "."),
        ("normal GARCIA_ANA", "."),
        ("Garcia/study1 Garcia/study2 Novak/study1", "."),
        ("Garcia_Ana/images/hand Novak_Jan/images/hand", "."),
        ("Garcia_Ana Garcia_Ana/more", "Garcia_Ana"),
    ],
)
def test_a_folder_called_after_a_patient_is_not_named(tmp_path, folders, given):
    write_images(tmp_path / "pacs", *(f"{name}/1.png" for name in folders.split()))
    out = medda.audit(tmp_path / "pacs" / given, out=tmp_path / "out", contact_sheet=True).folder
    assert not re.search("garcia|novak|okafor", shareable_text(out), re.IGNORECASE)
    assert "garcia" in (out / "names.csv").read_text().lower()


def test_a_patient_in_the_wrong_column_is_named_only_on_request(tmp_path):
    rows = [(0, "Ana Garcia", "1", ""), (1, "Q77", "Q77", ""), (2, "rash", "3", "MRN 4471902")]
    audited = medda.audit(write_set(tmp_path / "set", rows), out=tmp_path / "out", show_names=True)
    assert audited.results.classes == ("rash", "unnamed class 1", "unnamed class 2")
    assert not re.search("Garcia|Q77|4471902", (audited.folder / "audit.json").read_text())
    assert "Ana Garcia" in (audited.folder / "audit.html").read_text()


@pytest.mark.parametrize(
    "folders",
    ["normal sarcoid", "0_normal COVID-19 glioma_tumor grade2 nv", "gut/p1 gut/p2 übel/p3 übel/p4"],
)
def test_folders_that_are_surely_classes_are_named(tmp_path, folders):
    write_images(tmp_path / "set", *(f"{name}/1.png" for name in folders.split()))
    audited = medda.audit(tmp_path / "set", out=tmp_path / "out", formats="json")
    assert set(audited.results.classes) == {name.split("/")[0] for name in folders.split()}
    assert not (audited.folder / "names.csv").exists()


def test_an_audit_appears_whole_or_not_at_all(flawed, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("medda.workflows.audit.write_csv", interrupt)
    with pytest.raises(KeyboardInterrupt):
        medda.audit(flawed, out=tmp_path / "out")
    assert not any(tmp_path.iterdir())
    with new_folder(tmp_path / "out"), pytest.raises(medda.InputError, match="Another command"):
        medda.audit(flawed, out=tmp_path / "out")


def test_users_text_stays_text(audited):
    page = (audited / "audit.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;$x$" in page


def test_names_and_images_on_request(cli, flawed, tmp_path):
    options = "--show-names", "--contact-sheet", "--recipe", "pneumonia_dsan.yaml"
    finished = cli("audit", flawed, "--out", tmp_path, "--format", "html,md", *options)
    assert finished.status == 0
    assert "MRN11" in (tmp_path / "audit.md").read_text()
    assert not list(tmp_path.rglob("*.png"))
    assert "2 of the 8 images in 'cases: test' with a copy in 'cases: train'" in finished.out
    assert re.search(r"scan19\.png.*MRN11", (tmp_path / "audit.html").read_text(), re.DOTALL)
    shown = re.findall(r"png;base64,([^\"]+)", (tmp_path / "contact_sheet.html").read_text())
    assert len(shown) == 18
    assert Image.open(BytesIO(b64decode(shown[0]))).mode == "L"


@pytest.mark.parametrize(("identifiers", "leaked"), [("per_dataset", 0), ("shared", 1)])
def test_equal_identifiers_in_two_datasets_are_two_people_unless_told(
    tmp_path, identifiers, leaked
):
    first = write_set(tmp_path / "a", [(0, "ill", "007", ""), (1, "well", "8", "")])
    second = write_set(tmp_path / "b", [(2, "ILL", "7", ""), (3, "well", "80", "")])
    results = medda.audit(first, second, out=tmp_path / "out", identifiers=identifiers).results
    assert [part.name for part in results.parts] == ["cases (1)", "cases (2)"]
    assert (results.patients.in_several_parts, results.patients.namesakes) == (leaked, 1 - leaked)
    assert len(results.findings) == leaked
    assert len(results.classes) == 2


def test_copies_are_found_across_unlabelled_sets(tmp_path):
    for name, seeds in {"north": (0, 1, 2), "south": (2, 3)}.items():
        (tmp_path / name).mkdir()
        for seed in seeds:
            picture(seed).save(tmp_path / name / f"{seed}.png")
    results = medda.audit(tmp_path / "north", tmp_path / "south", out=tmp_path / "out").results
    assert results.findings[0] == "1 of the 2 images in 'south' with a copy in 'north'."
    assert results.limits[0].startswith("No patients are known for north, south")


def test_patients_and_copies_at_two_sites(tmp_path):
    manifest = write_set(
        tmp_path / "set", [(n, "", patient, "") for n, patient in enumerate("AABC")]
    )
    pd.read_csv(manifest).assign(site=["north", "south"] * 2).to_csv(manifest, index=False)
    picture(2).save(manifest.parent / "scan3.png")
    assert medda.audit(manifest, out=tmp_path / "out").results.findings[:2] == (
        "1 patient at more than one site.",
        "2 images with a copy at another site.",
    )


def test_a_manifests_own_column_can_be_named(cli, tmp_path):
    manifest = write_set(tmp_path / "set", [(0, "ill", "A", "train"), (1, "ill", "A", "test")])
    manifest.write_text(manifest.read_text().replace("patient", "wer"))
    finished = cli("audit", manifest, "--column", "patient=wer", "--out", tmp_path / "out")
    assert "1 patient in more than one split" in finished.out


def test_many_classes_and_one_that_a_split_lacks(tmp_path):
    rows = [(n, f"class{n % 9}", f"P{n}", ("train", "test")[n >= 9]) for n in range(17)]
    audited = medda.audit(write_set(tmp_path / "set", rows), out=tmp_path / "out")
    assert audited.results.findings == ("No image of 'class8' in 'cases: test'.",)
    assert "Smallest class" in (audited.folder / "audit.html").read_text()
    assert "class8" in audited._repr_html_()


def test_a_set_with_nothing_readable_is_still_reported(tmp_path):
    manifest = write_set(tmp_path / "set", [(0, "ill", "A", ""), (1, "well", "B", "")])
    for image in manifest.parent.glob("*.png"):
        image.write_bytes(image.read_bytes()[:200])
    results = medda.audit(
        manifest, out=tmp_path / "out", formats="json", contact_sheet=True
    ).results
    assert results.findings == ("2 unreadable images.",)
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"audit.json", "contact_sheet.html", "duplicates.csv", "problems.csv"}


def test_bad_arguments_are_refused_before_any_work(cli, flawed, audited, tmp_path):
    for arguments, cause in {
        (flawed, "--out", audited): "never overwritten",
        (flawed, "--out", tmp_path, "--format", "pfd"): "Did you mean 'pdf'",
        (flawed, flawed, "--out", tmp_path): "given twice",
        (tmp_path / "absent", "--out", tmp_path): "does not exist",
    }.items():
        finished = cli("audit", *arguments)
        assert finished.status == 2
        assert cause in finished.err
    assert not any(tmp_path.iterdir())


def test_the_view_goes_with_the_label_in_nih(real_data, tmp_path):
    [view] = medda.audit(real_data / "nih", out=tmp_path).results.shortcuts
    assert (view.feature, view.predicts) == ("view", True)
    assert view.auc == pytest.approx((342 + 275) / 1000, abs=0.01)
