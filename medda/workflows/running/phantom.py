"""What a recipe that names no images trains on."""

from medda.recipe.data import DataSettings

SYNTHETIC_NOTICE = (
    "SYNTHETIC: no data was given, so this runs on a generated chest phantom. "
    "The results have no clinical meaning."
)


def on_the_phantom(data: DataSettings) -> DataSettings:
    """The phantom's two sites, keeping what the recipe says that is not about its own dataset."""
    from medda.data.phantom import cached_phantom

    phantom = cached_phantom()
    kept = {"source", "target", "labelled_target_fraction", "validation_fraction", "test_fraction"}
    general = DataSettings(**{key: getattr(data, key) for key in kept})
    return general.with_paths(source=phantom.source, target=phantom.target)
