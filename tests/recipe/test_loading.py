import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from medda.errors import InputError
from medda.recipe.loading import load_recipe, recipe_text, shipped_recipes
from medda.recipe.schema import Recipe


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
    assert (method.options, method.published) == ({"weight": "2"}, True)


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
        (b"seed: \x81\x8d\x00", "UTF-8"),
        ("seed: 1\ndata: \x07", "line 2 holds a control character"),
        ("```yaml\nseed: 1\n```", "Markdown"),
        ("method:\n  name:\n", "method.name: The value is missing"),
        ("train: {steps: 2,000}", "A comma ends a value"),
        ("decision: {rule: sensitivity, wanted: 95%}", "percent sign"),
        ("train:\n  learning_rate: 1,500", "thousands or decimals"),
        ("train: {steps: !!float 2.000}", "thousands or decimals"),
        ("seed: !!int many", "integer"),
        ("data: {source: ~nobody_of_this_name/images}", "a path cannot be used"),
        ("seed: !!python/object/apply:os.getcwd []", "line 1"),
    ],
)
def test_a_broken_file_is_explained(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_recipe(written(tmp_path, text))


WHOLE_NUMBER_KEYS = ["seed"] + [
    f"{section}.{key}"
    for section, field in Recipe.model_fields.items()
    for key, inner in getattr(field.annotation, "model_fields", {}).items()
    if inner.annotation in (int, int | None)
]


@pytest.mark.parametrize("key", WHOLE_NUMBER_KEYS)
@pytest.mark.parametrize("number", ["2.000", "2,000", "2 000", "2'000"])
def test_a_whole_number_with_a_separator_is_refused(key, number, tmp_path):
    remedy = f"{key}: .*Write 2000 without it"
    with pytest.raises(InputError, match=remedy):
        load_recipe(written(tmp_path, key.replace(".", ":\n  ") + f": {number}"))
    with pytest.raises(InputError, match=remedy):
        load_recipe("pneumonia_dsan", [f"{key}={number}"])


def test_so_is_a_scanners():
    with pytest.raises(InputError, match="thousands or decimals"):
        load_recipe("pneumonia_dsan", ["data.target.scanner={name: jpeg, quality: 1.000}"])


def test_numbers_with_one_reading_are_taken():
    typed = ["train.steps=20.0", "train.learning_rate=0,001", "decision.prevalence=0.500"]
    recipe = load_recipe("pneumonia_dsan", typed)
    assert (recipe.train.steps, recipe.train.learning_rate, recipe.decision.prevalence) == (
        20,
        1e-3,
        0.5,
    )


def chained(first, link, count):
    """Each anchor's value refers to the one before."""
    links = (f"&a{n + 1} " + link.replace("*", f"*a{n}") for n in range(count))
    return f"[&a0 {first}, {', '.join(links)}]"


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("[" * 100_000, "nested more than 20 deep"),
        ("&itself [*itself]", "nested more than 20 deep"),
        (chained("[x]", "[*]", 900), "nested more than 20 deep"),
        (chained("[x]", "[*, *, *, *, *, *, *, *, *, *]", 12), "aliases written out"),
        (chained("{a: b}", "{<<: [*, *, *, *, *, *, *, *, *, *]}", 8), "aliases written out"),
        (chained("x" * 100_000, "[*, *, *, *]", 2), "aliases written out"),
        (chained("[x]", "[*, *, *, *, *, *, *, *, *, *]", 4), "valid integer"),
    ],
    ids=range(7),
)
def test_yaml_that_grows_without_bound_gets_a_short_refusal(value, message, tmp_path):
    for recipe, overrides in (
        (written(tmp_path, f"seed: {value}"), []),
        ("pneumonia_dsan", [f"seed={value}"]),
    ):
        with pytest.raises(InputError, match=message) as refusal:
            load_recipe(recipe, overrides)
        assert len(str(refusal.value)) < 2000


def test_aliases_and_merges_within_the_limits_work(tmp_path):
    text = "data:\n  source: &a {path: a, finding: edema}\n  target: {<<: *a, path: b}"
    [target] = load_recipe(written(tmp_path, text)).data.target
    assert (target.path.name, target.finding) == ("b", "edema")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("recipes")


@given(
    name=st.sampled_from(["œdème", "Lungenödem", "neumonía", "no", "007", "1,5", "a: b", "µ"]),
    steps=st.integers(1, 10**6),
    rate=st.integers(1, 999),
    mark=st.sampled_from(".,"),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    indent=st.sampled_from(["  ", "    ", "\xa0\xa0"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "  \n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_a_recipe_means_the_same_however_it_was_typed_and_saved(
    folder, name, steps, rate, mark, case, indent, newline, encoding
):
    text = (
        f"# Mine\ndata:\n\tpositive_class: '{name}'\nmodel:\n\tfreeze: {case('early')}\n"
        f"train:\n\tsteps: {steps}\n\tlearning_rate: 0{mark}{rate:03}\n\tguard: {case('no')}\n"
    )
    saved = text.replace("\t", indent).replace("\n", newline).encode(encoding)
    clean = Recipe(
        data={"positive_class": name},
        model={"freeze": "early"},
        train={"steps": steps, "learning_rate": rate / 1000, "guard": False},
    )
    assert load_recipe(written(folder, saved)) == clean


@given(st.text(st.characters(exclude_categories=["Cs"]), min_size=1))
def test_any_class_name_survives_writing(folder, name):
    recipe = Recipe(data={"positive_class": name})
    assert load_recipe(written(folder, recipe_text(recipe))) == recipe


PIECES = ["seed", "data", "source", "train", "steps", "<<", "&a", "*a", "!!set", "!!binary", "2"]
PIECES += [": ", "\n", "\n  ", "- ", "? ", "[", "]", "{", "}", ", ", "'", '"', "\\U", "~", "\0"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_a_recipe_or_a_message(folder, text):
    with suppress(InputError):
        assert isinstance(load_recipe(written(folder, text)), Recipe)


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
