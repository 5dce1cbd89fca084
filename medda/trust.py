"""The user's consent to run the code that builds a network. A saved model cannot give it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from medda.errors import InputError

if TYPE_CHECKING:
    from torch import nn

VARIABLE = "MEDDA_TRUST"
TOKEN = "medda_object"
"""Among the arguments of a network that was imported as an object: what finds its copy."""

_kept: "dict[str, nn.Module]" = {}
"""By token. Copying a network that this process was handed runs no code that a file names."""
_lent: "list[nn.Module]" = []


@contextmanager
def trusting(*networks: "str | nn.Module") -> Iterator[None]:
    """Inside the block, saved models may be built by these `package.module:function` factories.

    A model that was imported from an `nn.Module` of your own class opens with any instance of it.
    """
    before, lent_before = os.environ.get(VARIABLE), len(_lent)
    names = [one for one in networks if isinstance(one, str)]
    _lent.extend(one for one in networks if not isinstance(one, str))
    os.environ[VARIABLE] = ",".join([*filter(None, [before]), *names])  # For workers too.
    try:
        yield
    finally:
        del os.environ[VARIABLE], _lent[lent_before:]
        os.environ.update({} if before is None else {VARIABLE: before})


def keep(network: "nn.Module") -> tuple[str, dict[str, Any]]:
    """Hold a copy for the life of this process. Returns the name and arguments that find it."""
    _kept[token := uuid4().hex] = deepcopy(network)
    return _class_of(network), {TOKEN: token}


def build_with_consent(factory: str, arguments: dict[str, Any]) -> Any:
    at_hand = [_kept.get(arguments.get(TOKEN, "")), *reversed(_lent)]
    for network in at_hand:
        if network is not None and _class_of(network) == factory:
            return deepcopy(network)
    if factory not in map(str.strip, os.environ.get(VARIABLE, "").split(",")):
        own = "network" if TOKEN in arguments else f'"{factory}"'
        raise InputError(
            f"This model's network is built by the code at {factory}, and medda runs no code "
            f"because a model names it. If you trust that code, say so: `medda --trust {factory} "
            f"COMMAND …`, or in Python `with medda.trusting({own}):`."
        )
    sys.path.append("")  # As under `python -m`, a module may lie in the working folder.
    try:
        build = resolve_name(factory)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{factory} cannot be found ({error}). Run medda in the folder of that module, or "
            "install it."
        ) from error
    finally:
        del sys.path[-1 - sys.path[::-1].index("")]
    return build(**{key: value for key, value in arguments.items() if key != TOKEN})


def _class_of(network: "nn.Module") -> str:
    return f"{type(network).__module__}:{type(network).__qualname__}"
