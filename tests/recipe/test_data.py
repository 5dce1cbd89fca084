import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

from medda.errors import InputError
from medda.recipe.data import DataSettings, DomainSettings

FROM_ROOT = DataSettings(
    dataset="kermany",
    source={"where": {"split": "train"}},
    target={"where": {"split": "test"}, "scanner": "gamma:2"},
)
NAMED = {"a": "sites/a", "b": {"where": {"site": ["b", 2]}}, "c": ["c1.csv", "c2.csv"]}


def test_settings_are_checked_without_pandas_or_torch():
    code = "import sys, medda.recipe.data; print({'pandas', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    "data",
    [
        DataSettings(),
        FROM_ROOT,
        DataSettings(domains=NAMED, source=["a", "c"], target={"share": [0, 0.5], "folder": "x"}),
    ],
)
def test_settings_round_trip(data):
    assert DataSettings.model_validate(data.model_dump(mode="json")) == data


def test_a_string_is_a_domains_name_or_a_path():
    data = DataSettings(domains=NAMED, source=["A", "c", "./d"], target="b")
    assert [str(domain.path) for domain in data.source] == ["sites/a", "c1.csv", "c2.csv", "d"]
    assert data.target[0].where == {"site": ("b", "2")}


def test_pairs_are_ordered():
    pairs = DataSettings(domains=NAMED).pairs()
    assert ["".join(names) for names in pairs] == ["ab", "ac", "ba", "bc", "ca", "cb"]
    assert pairs["c", "a"] == DataSettings(domains=NAMED, source="c", target="a")
    with pytest.raises(InputError, match="two or more named domains"):
        FROM_ROOT.pairs()


def test_only_a_path_keeps_a_run_from_the_phantom():
    assert not FROM_ROOT.with_paths().has_paths
    assert not DataSettings(source={"folder": "inside"}).has_paths
    assert FROM_ROOT.with_paths(root="somewhere").has_paths
    assert DataSettings(domains=NAMED).has_paths


def test_paths_resolve_against_the_recipe_and_folders_against_the_root(tmp_path):
    data = DataSettings(root="data", domains=NAMED, source="a", target={"folder": "nih"})
    resolved = data.resolved(tmp_path)
    assert resolved.root == tmp_path / "data"
    assert resolved.source[0].path == resolved.domains["a"][0].path == tmp_path / "sites/a"
    assert resolved.target[0].folder == Path("nih")


def test_a_given_path_replaces_the_selection_and_keeps_the_scanner():
    data = FROM_ROOT.with_paths(source="a", target="b", test="c")
    assert [pool[0].path for pool in data.pools.values()] == [Path.cwd() / name for name in "abc"]
    assert data.target[0].where == {}
    assert data.source[0].scanner is None
    assert data.target[0].scanner == data.test[0].scanner == FROM_ROOT.target[0].scanner


def test_a_source_alone_leaves_no_target_without_a_place():
    alone = FROM_ROOT.with_paths(source="a")
    assert alone.pools == {"source": (DomainSettings(path=Path.cwd() / "a"),)}
    assert not alone.has_target
    assert list(FROM_ROOT.with_paths(source="a", test="c").pools) == ["source", "test"]
    assert FROM_ROOT.with_paths(root="r", source="a").target == FROM_ROOT.target
    assert DataSettings(target="b").with_paths(source="a").has_target
    assert DataSettings().has_target


def test_a_given_path_keeps_how_the_cases_are_read_and_labelled():
    reading = {
        "finding": "edema",
        "blank": "negative",
        "rename": {"no edema": "well"},
        "columns": {"patient": "nr"},
    }
    data = DataSettings(
        source={"where": {"view": "PA", "hospital": "a"}, "share": [0, 0.5], **reading},
        target={"where": {"view": "PA", "hospital": "b", "split": "test"}, **reading},
    ).with_paths(source="a", target="b", test="c")
    for name, (domain,) in zip("abc", data.pools.values(), strict=True):
        assert domain == DomainSettings(path=Path.cwd() / name, where={"view": "PA"}, **reading)


def test_the_column_option_outranks_the_recipe():
    data = DataSettings(source={"columns": {"label": "a", "site": "b"}}, target="t")
    source, target = (pool[0].columns for pool in data.with_columns({"label": "c"}).pools.values())
    assert (source, target) == ({"label": "c", "site": "b"}, {"label": "c"})


def test_a_path_written_on_windows_is_found(tmp_path):
    (tmp_path / "data" / "site").mkdir(parents=True)
    resolved = DataSettings(source="Data\\Site").resolved(tmp_path)
    assert resolved.source[0].path.samefile(tmp_path / "data" / "site")


@pytest.mark.parametrize(
    ("data", "paths", "message"),
    [
        (FROM_ROOT, {"target": "b"}, "No source images are given. Give --source"),
        (FROM_ROOT, {"test": "c"}, "No source images"),
        (FROM_ROOT, {"root": "r", "source": "a", "target": "b"}, "--data would go unused"),
        (
            DataSettings(source=[{"finding": "a"}, {"finding": "b"}]),
            {"source": "a"},
            "their `finding`",
        ),
        (DataSettings(), {"root": "r"}, "--data would go unused"),
        (DataSettings(labelled_target_fraction=0.1), {"source": "a"}, "No target images are given"),
        (DataSettings(), {"target": "b"}, "No source images"),
    ],
)
def test_conflicting_or_half_given_paths_are_refused(data, paths, message):
    with pytest.raises(InputError, match=message):
        data.with_paths(**paths)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dataset": "kermani"}, "Did you mean 'kermany'"),
        ({"source": {"wher": {}}}, "Did you mean 'where'"),
        ({"domains": {"webcam": "x"}, "source": "webcan"}, "Did you mean 'webcam'"),
        ({"source": {"share": [0.7, 0.3]}}, "rising range"),
        ({"source": {"path": "a", "folder": "b"}}, "either `path`"),
        ({"labelled_target": "a", "labelled_target_fraction": 0.1}, "not both"),
        ({"validation_fraction": 0.5, "test_fraction": 0.5}, "nothing to train on"),
        ({"classes": ["a", "A"]}, "names a class twice"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ValidationError, match=message):
        DataSettings(**settings)
