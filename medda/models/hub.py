"""A model's files on the Hugging Face hub, or in a copy of its folder. None of them is run."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from medda.errors import InputError, some_of
from medda.files import read_text
from medda.models.wrapper import first_line, optional

_NAMING_CODE = ("_", "auto_map", "custom_pipelines", "quantization_config")


@dataclass(frozen=True)
class Repository:
    place: str
    """`OWNER/NAME`, or a folder."""

    def file(self, *names: str) -> Path | None:
        """The first of these files that it has."""
        for name in names[:-1]:
            with suppress(InputError):  # A mirror or a cache cannot tell absent from out of reach.
                if path := self._find(name):
                    return path
        return self._find(names[-1])

    def json(self, name: str) -> dict[str, Any]:
        """Empty if there is no such file."""
        if (path := self.file(name)) is None:
            return {}
        try:
            return dict(json.loads(read_text(path)))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Copy the model again.") from error

    def transformers_model(self, kind: str) -> tuple[nn.Module, dict[str, Any], list[str]]:
        """With this repository's weights; its configuration; and the weights that it lacks."""
        transformers = optional("transformers", "transformers")
        try:
            model, report = getattr(transformers, kind).from_pretrained(
                self.place,
                config=_configuration(self.json("config.json")),
                trust_remote_code=False,
                weights_only=True,
                output_loading_info=True,
            )
        except InputError:
            raise
        except Exception as error:  # The hub clients and the model classes raise all sorts.
            raise InputError(f"{self.place} cannot be loaded: {first_line(error)}.") from error
        return model.float(), configuration_of(model), list(report["missing_keys"])

    def require_complete(self, missing: list[str]) -> None:
        if missing:
            raise InputError(
                f"{self.place} lacks weights that its network needs, which would be random: "
                f"{some_of(sorted(missing), 3)}. Give a model that was trained for this use."
            )

    def _find(self, name: str) -> Path | None:
        if Path(self.place).is_dir():
            return path if (path := Path(self.place) / name).is_file() else None
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.place, name))
        except Exception as error:
            is_offline = isinstance(error, errors.LocalEntryNotFoundError)
            if isinstance(error, errors.EntryNotFoundError) and not is_offline:
                return None
            raise InputError(
                f"{self.place} is no file or folder here, and could not be fetched from the "
                f"Hugging Face hub: {first_line(error)}. Check the name and the network, or copy "
                "the model's folder to this machine."
            ) from error


def configuration_of(model: Any) -> dict[str, Any]:
    return _without_code(json.loads(model.config.to_json_string(use_diff=False)))


def blank_transformers_model(kind: str, config: Mapping[str, Any]) -> nn.Module:
    transformers = optional("transformers", "transformers")
    model = getattr(transformers, kind).from_config(_configuration(config), trust_remote_code=False)
    return model.to(torch.float32)


def _configuration(config: Mapping[str, Any]) -> Any:
    transformers, kind = optional("transformers", "transformers"), config.get("model_type")
    if kind not in transformers.CONFIG_MAPPING or str(kind).startswith("timm"):
        raise InputError(
            f"transformers has no network of the type '{kind}', and medda runs no code that comes "
            "with a model. Upgrade transformers, or import it through a factory of your own."
        )
    return transformers.CONFIG_MAPPING[kind].from_dict(_without_code(config))


def _without_code(config: Mapping[str, Any]) -> dict[str, Any]:
    """Less the keys that can name a path, or code that transformers would fetch and run."""
    return {
        key: _without_code(value) if isinstance(value, Mapping) else value
        for key, value in config.items()
        if not (key.startswith(_NAMING_CODE) or key.endswith("_implementation"))
    }
