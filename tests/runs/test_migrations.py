from pathlib import Path

from medda.recipe.loading import load_recipe
from medda.runs.record import RunRecord
from medda.runs.versioned import FORMAT_VERSION, MIGRATIONS, migrate

FORMAT_1 = Path(__file__).parent / "format_1"


def test_every_earlier_format_leads_to_the_next():
    assert list(MIGRATIONS) == list(range(1, FORMAT_VERSION))


def test_a_record_remembers_the_format_that_it_was_written_in():
    record = RunRecord.read(FORMAT_1 / "run.json")
    assert (record.format_version, record.started_in_format) == (FORMAT_VERSION, 1)


def test_a_retired_recipe_key_is_dropped():
    recipe = FORMAT_1 / "recipe.yaml"
    assert load_recipe(recipe, ["train.cuda_graphs=true"]) == load_recipe(recipe)


def test_a_checkpoint_is_migrated_only_from_its_own_format():
    state = {"done": 3, "method": {"guesses": 1, "network.weight": 2}}
    assert migrate("checkpoint", state, since=1)["method"] == {
        "pseudo_labels": 1,
        "network.weight": 2,
    }
    assert migrate("checkpoint", state, since=FORMAT_VERSION) == state
