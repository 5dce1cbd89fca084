"""The tensors in a file of weights. Whatever else a pickle holds is never built or run."""

import re
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import torch
from safetensors.torch import load_file
from torch import Tensor

from medda.errors import InputError, some_of
from medda.models.wrapper import first_line

State = dict[str, Tensor]

RESAVE = "Where the model is trusted, save its tensors alone: torch.save(model.state_dict(), FILE)."
_RECORDS = re.compile(
    r"argparse\.Namespace|types\.SimpleNamespace|pathlib(\._local)?\.\w*Path|datetime\.\w+"
    r"|numpy\.(dtype|ndarray|_?core\.multiarray\.(scalar|_reconstruct))"
    r"|torch\.(nn\.modules\.loss|optim\.\w+)\.[A-Z]\w+"
)
"""Settings and scores that checkpoints keep beside the weights. They are read as blanks."""
_MOST_NESTED = 3
_MAPPINGS = re.compile(r"[\w.]*lightning[\w.]*\.AttributeDict")


class _Blank:
    def __init__(self, *ignored: object) -> None:
        pass

    def __setstate__(self, ignored: object) -> None:
        pass


def read_checkpoint(path: Path) -> State:
    """By name. Those of an entry such as `state_dict` have its name as their prefix."""
    with path.open("rb") as file:
        start = file.read(40)
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, and not the weights. Run `git lfs pull`.")
    try:
        content = load_file(path) if start[8:9] == b"{" else _unpickled(path)
    except InputError:
        raise
    except Exception as error:  # A damaged pickle can raise anything.
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            raise _would_run_code(path, [named[1]]) from None
        raise InputError(
            f"{path} is damaged, or is no PyTorch or safetensors file of weights "
            f"({type(error).__name__ if 'weights_only' in str(error) else first_line(error)}). "
            f"Copy it again. {RESAVE}"
        ) from error
    state = _tensors(content) if isinstance(content, Mapping) else {}
    if not state:
        raise InputError(f"{path} holds no named tensors. {RESAVE}")
    return state


def _unpickled(path: Path) -> object:
    names: list[str] = []
    if is_zipfile(path):
        with ZipFile(path) as archive:
            if any(re.search("/(code|models)/|/constants.pkl", n) for n in archive.namelist()):
                raise _would_run_code(path, ["a TorchScript or torch.export program"])
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    if others := [n for n in names if not (_RECORDS.fullmatch(n) or _MAPPINGS.fullmatch(n))]:
        raise _would_run_code(path, sorted(others))
    blanks: list[Any] = [(OrderedDict if _MAPPINGS.fullmatch(n) else _Blank, n) for n in names]
    with torch.serialization.safe_globals(blanks):
        return torch.load(path, "cpu", weights_only=True)


def _would_run_code(path: Path, names: list[str]) -> InputError:
    return InputError(
        f"{path} is refused, because opening it would run code: {some_of(names, 3)}. {RESAVE}"
    )


def _tensors(content: Mapping[Any, Any], levels: int = _MOST_NESTED) -> State:
    """An optimiser's tensors are no weights, nor are loose ones such as the last loss."""
    entries: State = {}
    for name, entry in content.items():
        if levels and isinstance(entry, Mapping) and "param_groups" not in entry:
            inner = _tensors(entry, levels - 1)
            if any(tensor.ndim > 1 for tensor in inner.values()):
                entries |= {f"{name}.{key}": tensor for key, tensor in inner.items()}
    return entries or {str(key): t for key, t in content.items() if isinstance(t, Tensor)}
