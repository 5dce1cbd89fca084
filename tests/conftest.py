import os
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from medda.cli import main
from tests import toy

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before onnxruntime is imported.
settings.register_profile("medda", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("medda")


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEDDA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="session")
def graphs(private_cache):
    """Tracing takes seconds for each architecture, so models get a graph only inside this."""
    from medda.models import graph

    cached, blocked = graph._cached, Path(os.environ["MEDDA_CACHE"], "graphs")
    blocked.touch()  # Other processes then have nowhere to keep one.
    kept = blocked.with_name("kept graphs")

    @contextmanager
    def traced():
        with pytest.MonkeyPatch.context() as inner:
            inner.setattr(graph, "_cached", cached)
            inner.setattr(graph, "cache_folder", lambda name: _made(kept))
            yield

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graph, "_cached", lambda folder, key: None)
        yield traced


def _made(folder):
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(autouse=True)
def private_ledger(tmp_path_factory, monkeypatch, request):
    """Cases that one test spends are new to the next."""
    name = f"state-{abs(hash(request.node.nodeid))}"
    monkeypatch.setenv("MEDDA_STATE", str(tmp_path_factory.getbasetemp() / name))


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets; `../reference` beside it holds the reference tables."""
    if "MEDDA_TEST_DATA" not in os.environ:
        pytest.skip("MEDDA_TEST_DATA is not set")
    return Path(os.environ["MEDDA_TEST_DATA"]).resolve()


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run `medda ARGUMENTS` in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Finished(stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def sites(tmp_path_factory):
    return toy.write_sites(tmp_path_factory.mktemp("sites"))


@pytest.fixture(scope="session")
def tiny_run(sites, tmp_path_factory, private_cache, graphs):
    """A finished DSAN run. Tests share it, so they must not change it."""
    with graphs():
        run = toy.train_tiny(sites, tmp_path_factory.mktemp("tiny") / "run", {"train.steps": 40})
    return toy.TinyRun(run.folder, *sites)


@pytest.fixture
def interrupt_at():
    """Inside the block, training a method is stopped at a step as Ctrl-C would stop it."""
    from medda.training import checkpoint, loop

    @contextmanager
    def interrupting(method, last_step):
        take_step = loop.Loop.take_step

        def stop(trainer, step):
            if (trainer.recipe.method.name, step) == (method, last_step):
                raise KeyboardInterrupt
            return take_step(trainer, step)

        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
            patch.setattr(loop.Loop, "take_step", stop)
            yield

    return interrupting
