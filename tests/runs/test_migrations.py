from pathlib import Path

from medda.recipe.loading import load_recipe
from medda.runs.record import RunRecord
from medda.runs.versioned import FORMAT_VERSION, MIGRATIONS, migrate
from medda.workflows.resuming import Identity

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


def test_work_begun_in_format_1_keeps_its_backbone_and_drops_the_time_budget():
    recipe = load_recipe("pneumonia_auto", ["method.minutes=5"])
    model = Identity(recipe, {}, format_version=1).with_its_defaults(recipe).model
    assert (model.backbone, model.image_size, model.freeze) == ("resnet18.tv_in1k", 128, "none")
    assert not recipe.method.options
