from pathlib import Path

import pytest
import torch

import toolglass
from tests.support.suites import write_lines
from tests.support.tiny_model import TRIPLES, make_model

torch.set_num_threads(1)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return make_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def triples():
    return write_lines(Path("triples.jsonl"), TRIPLES)


@pytest.fixture
def train(model, triples):
    """`toolglass.train`, with settings that are quick."""

    def run(output="out", file=triples, **options):
        quick = {"model": model, "steps": 2, "batch_size": 2, "max_tokens": 6, "check_cases": 0}
        return toolglass.train(file, output=output, **quick | {"learning_rate": 0.01} | options)

    return run
