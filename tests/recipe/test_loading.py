import subprocess
import sys
from pathlib import Path

import pytest

from medda.errors import InputError
from medda.recipe.catalogue import shipped_recipes
from medda.recipe.loading import load_recipe, recipe_text
from medda.recipe.reference import reference


def written(tmp_path, text):
    path = tmp_path / "mine.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize("name", list(shipped_recipes()))
def test_a_shipped_recipe_loads_from_anywhere_and_survives_writing(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = load_recipe(name)
    assert load_recipe(written(tmp_path, recipe_text(recipe))) == recipe


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.stepz=3", "train: Unknown key 'stepz'. Did you mean 'steps'"),
        ("trian.steps=3", "Did you mean 'train'"),
        ("method.name=dsn", "method.name: Unknown method 'dsn'. Did you mean 'dsan'"),
        ("model.freeze=erly", "model.freeze: Unknown value 'erly'. Did you mean 'early'"),
        ("data.source.wher=x", "Did you mean 'where'"),
        ("train.steps=many", "train.steps: .*integer.*'many'"),
        ("train.batch_size=1", "train.batch_size: .*2"),
        ("train.learning_rate=nan", "finite"),
        ("train.corruptions=blur", r"Write a list, such as \[blur\]"),
        ("decision.rule=sensitivity", "`wanted` goes with"),
        ("train.steps", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_refused_with_its_key(override, message):
    with pytest.raises(InputError, match=message):
        load_recipe("pneumonia_dsan.yaml", [override])


def test_a_mistyped_recipe_name_gets_the_nearest():
    with pytest.raises(InputError, match=r"Did you mean 'pneumonia_dsan\.yaml'"):
        load_recipe("pnemonia_dsan.yaml")


def test_overrides_are_typed_by_the_schema():
    overrides = [
        "train.learning_rate=1e-3",
        "model.freeze=none",
        "train.baseline=no",
        "method=DANN",
    ]
    recipe = load_recipe("pneumonia_dsan", overrides)
    assert (recipe.train.learning_rate, recipe.train.baseline) == (0.001, False)
    assert (recipe.model.freeze, recipe.method.name) == ("none", "dann")


def test_classes_that_yaml_would_mistake_stay_text(tmp_path):
    recipe = load_recipe(written(tmp_path, "data:\n  classes: [no, yes, 007, 1.50, None]\n"))
    assert recipe.data.classes == ("no", "yes", "007", "1.50", "None")


def test_another_method_drops_the_options_of_the_recipes_own(tmp_path):
    path = written(tmp_path, "method: {name: dsan, unit_length: false, published: true}")
    method = load_recipe(path, ["method.name=dann", "method.weight=2"]).method
    assert (method.options, method.published) == ({"weight": 2}, True)


def test_paths_are_relative_to_the_file_and_overrides_to_the_working_folder(tmp_path):
    path = written(tmp_path, "data: {source: a, target: b}\nmodel: {weights: w.safetensors}")
    recipe = load_recipe(path, ["data.target=c"])
    assert recipe.data.source[0].path == tmp_path / "a"
    assert recipe.model.weights == str(tmp_path / "w.safetensors")
    assert recipe.data.target[0].path == Path.cwd() / "c"


def test_changing_a_named_domain_changes_the_role_that_names_it():
    data = load_recipe("ham10000_dsan", ["data.domains.rosendahl.scanner=blur:5"]).data
    assert (data.source[0].scanner, data.target[0].scanner[0].severity) == (None, 5)
    data = load_recipe("ham10000_dsan", ["data.target.where.sex=female"]).data
    assert data.target[0].where == {"site": ("rosendahl",), "sex": ("female",)}


def test_a_scanner_profile_is_found_beside_the_recipe(tmp_path):
    (tmp_path / "ward.yaml").write_text("steps: [{name: blur, severity: 2}]")
    recipe = load_recipe(written(tmp_path, "data: {target: {scanner: ward.yaml}}"))
    assert recipe.data.target[0].scanner[0].severity == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_with_an_empty_section_is_read(encoding, tmp_path):
    assert load_recipe(written(tmp_path, "seed: 3\r\ntrain:\r\n".encode(encoding))).seed == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2\n", "line 2: 'seed' is repeated"),
        ("train:\n\tsteps: 2\n", "line 2.*Indent with spaces"),
        ("", "holds no recipe"),
        (b"seed: \xe9", "UTF-8"),
        ("seed: !!python/object/apply:os.getcwd []", "line 1"),
    ],
)
def test_a_broken_file_is_explained(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_recipe(written(tmp_path, text))


def test_a_recipe_is_refused_before_any_heavy_import():
    program = """
import sys
from medda.cli import main
try:
    main(["train", "--recipe", "pneumonia_dsan.yaml", "--set", "method.name=dsn"])
except SystemExit as stop:
    print(stop.code, *sorted({"torch", "monai", "pandas", "sklearn"} & set(sys.modules)))
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert printed.stdout.split() == ["2"]


def test_the_reference_page_is_up_to_date():
    page = Path(__file__).parents[2] / "docs" / "recipe.md"
    assert page.read_text(encoding="utf-8") == reference()
