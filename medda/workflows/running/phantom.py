"""What a recipe that names no images trains on."""

from medda.recipe.data import DataSettings

SYNTHETIC_NOTICE = (
    "SYNTHETIC: no data was given, so this runs on a generated chest phantom. "
    "The results have no clinical meaning."
)


# TEMPORARY: Study.assemble does this itself. Move the notice to workflows/train.py.
def on_the_phantom(data: DataSettings) -> DataSettings:
    return data
