"""The base of everything that is written in a recipe or stored with a model."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from medda.errors import unknown_name


class Settings(BaseModel):
    """Immutable, closed to unknown keys, and documented by its attributes' docstrings."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, given: Any) -> Any:
        if isinstance(given, dict) and cls.model_config["extra"] == "forbid":
            keys = [field.alias or name for name, field in cls.model_fields.items()]
            if unknown := [key for key in given if key not in keys]:
                raise ValueError(" ".join(unknown_name("key", key, keys) for key in unknown))
        return given
