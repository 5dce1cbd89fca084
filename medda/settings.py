"""The base of everything that is written in a recipe or stored with a model."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Immutable, closed to unknown keys, and documented by its attributes' docstrings."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )
