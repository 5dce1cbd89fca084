"""The user's consent to run the code that builds a network. A saved model cannot give it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from hashlib import sha256
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from medda.errors import InputError

if TYPE_CHECKING:
    from torch import nn

VARIABLE = "MEDDA_TRUST"
LAYOUT = "medda_layout"
"""Among the arguments of a network that was given as an object: a digest of its layers."""

_objects: "dict[tuple[str, str], nn.Module]" = {}
"""The networks that this process was handed. Copying one runs no code that a file names."""


@contextmanager
def trusting(*networks: "str | nn.Module") -> Iterator[None]:
    """Inside the block, saved models may be built by these `package.module:function` factories.

    A model that was imported from an `nn.Module` of your own class opens with any instance of it.
    """
    before = os.environ.get(VARIABLE)
    names = [one for one in networks if isinstance(one, str)]
    for one in networks:
        if not isinstance(one, str):
            keep(one)
    os.environ[VARIABLE] = ",".join([*filter(None, [before]), *names])  # For workers too.
    try:
        yield
    finally:
        del os.environ[VARIABLE]
        os.environ.update({} if before is None else {VARIABLE: before})


def keep(network: "nn.Module") -> tuple[str, dict[str, Any]]:
    """Hold a copy for the life of this process. Returns the name and arguments that find it."""
    kind = type(network)
    layers = [(name, type(layer).__qualname__) for name, layer in network.named_modules()]
    settings = [layer.extra_repr() for layer in network.modules()]
    name = f"{kind.__module__}:{kind.__qualname__}"
    layout = sha256(repr((layers, settings)).encode()).hexdigest()[:16]
    _objects[name, layout] = deepcopy(network).cpu()
    return name, {LAYOUT: layout}


def build_with_consent(factory: str, arguments: dict[str, Any]) -> Any:
    if (kept := _objects.get((factory, arguments.get(LAYOUT, "")))) is not None:
        return deepcopy(kept)
    if factory not in map(str.strip, os.environ.get(VARIABLE, "").split(",")):
        own = "network" if LAYOUT in arguments else f'"{factory}"'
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
    return build(**{key: value for key, value in arguments.items() if key != LAYOUT})
