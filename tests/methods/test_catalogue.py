import pytest

from medda.errors import InputError
from medda.methods import METHODS, create_method
from medda.methods.options import CATALOGUE, catalogue_text, check_method
from medda.recipe.schema import MethodSettings

VALUES = (None, -1, 0, 0.5, "0,5", 1, 2, 1.5, "nan", True, "Rotation", "a {}", [1])


def refusal(check, settings):
    try:
        check(settings)
    except InputError as error:
        return str(error)
    return None


def test_the_catalogue_is_current():
    assert CATALOGUE.read_text(encoding="utf-8") == catalogue_text(), "Run `make references`."


@pytest.mark.parametrize("name", METHODS)
def test_the_quick_check_refuses_what_the_method_does_in_the_same_words(name):
    for option in (*METHODS.load(name).option_types(), "wieght"):
        for value in VALUES:
            settings = MethodSettings(name=name, **{option: value})
            assert refusal(check_method, settings) == refusal(create_method, settings)
