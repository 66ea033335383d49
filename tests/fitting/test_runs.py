"""Stopping, resuming, seeds and several processes."""

import json
import os
import signal
import socket
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import toolglass
from toolglass.training.fitting import trainer

QUIET = os.environ | {"OMP_NUM_THREADS": "1"}


class StopAt(toolglass.Monitor):
    def __init__(self, words):
        self.words, self.notes = words, []

    def note(self, message):
        self.notes.append(message)
        if message.startswith(self.words):
            raise KeyboardInterrupt


def weights(folder):
    return Path(folder, "model.safetensors").read_bytes()


def record(folder):
    return json.loads(Path(folder, "training.json").read_text())


@pytest.mark.parametrize(("method", "lora_rank"), [("opd", 4), ("sft", 4), ("seqkd", 4), ("opd", 0)])
def test_a_resumed_run_equals_an_unbroken_one(train, triples, method, lora_rank):
    options = {"method": method, "lora_rank": lora_rank, "steps": 6, "validation": triples, "check_cases": 2}
    whole = train("whole", **(options := options | {"force": True}))
    for words, steps in (("On the polluted view", 0), ("Step 1 ", 1), ("Step 4 ", 4), ("Step 6 ", 6)):
        with pytest.raises(toolglass.Interrupted) as stopped:
            train(monitor=StopAt(words), **options)
        assert stopped.value.result.losses == whole.losses[:steps]
    assert train(**options).losses == whole.losses
    assert weights("out") == weights("whole")
    assert record("out") == record("whole")
    assert not Path("out/checkpoint.pt").exists()


@pytest.mark.parametrize("inside", ["backward", "update"])
def test_a_stop_inside_a_step_leaves_no_half_step(train, monkeypatch, inside):
    train("whole", steps=4)
    owner, name = (torch.Tensor, "backward") if inside == "backward" else (torch.optim.AdamW, "step")
    real, calls = getattr(owner, name), []

    def interrupted(*arguments, **options):
        real(*arguments, **options)
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(owner, name, interrupted)
    monkeypatch.setattr(trainer, "_CHECKPOINT_EVERY_S", 0)
    with pytest.raises(toolglass.Interrupted):
        train(steps=4)
    assert Path("out/checkpoint.pt").exists()
    train(steps=4)
    assert weights("out") == weights("whole")


def test_the_seed_decides_the_run(train):
    assert train("a", seed=1).losses == train("b", seed=1).losses != train("c", seed=2).losses


def test_a_finished_run_is_left_as_it_is(train):
    first, written = train(), Path("out/model.safetensors").stat().st_mtime_ns
    assert train() == first
    assert Path("out/model.safetensors").stat().st_mtime_ns == written


def test_ctrl_c_stops_the_command_and_the_same_command_resumes(train, model, triples):
    options = ["--model", model, "--output", "out", "--steps", "40", "--batch-size", "2", "--max-tokens", "6"]
    command = [sys.executable, "-m", "toolglass", "train", triples, *options]
    command += ["--learning-rate", "0.01", "--check-cases", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=QUIET) as process:
        next(line for line in process.stderr if line.startswith("Step 2 "))
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().endswith("Stopped. To resume, run the same command again.\n")
    assert process.returncode == 130
    train(steps=40, monitor=(monitor := StopAt("never")))
    train("whole", steps=40)
    assert any(note.startswith("Resuming after step") for note in monitor.notes)
    assert weights("out") == weights("whole")


@pytest.mark.parametrize("method", ["sft", "opd"])
def test_two_processes_under_accelerate_train(train, model, triples, method):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # With no GPU, this starts two processes on the CPU.
    launch = (
        f"accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_port {port} -m toolglass"
    )
    options = f"--method {method} --steps 12 --batch-size 4 --max-tokens 2 --learning-rate 0.01 --output two"
    options += " --force"
    command = [*launch.split(), "train", triples, "--model", model, "--validation", triples, *options.split()]
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    ran = subprocess.run(
        [sys.executable, "-m", *command], capture_output=True, text=True, env=QUIET | hidden, timeout=300
    )
    assert (ran.returncode == 0) != ("is worse" in ran.stderr), ran.stderr
    assert ran.stderr.count("The merged model is in") == ran.stderr.count("Step 12 of 12") == 1
    assert "on cpu, in 2 processes" in ran.stderr
    one, two = (
        train(
            method=method, steps=12, batch_size=4, max_tokens=2, validation=triples, check_cases=4, force=True
        ),
        record("two"),
    )
    assert two["scores"]["student"] == asdict(one.student)
    assert two["losses"][-1] < 0.8 * two["losses"][0]
    if method == "sft":  # which samples nothing, so that the processes' gradients add up to one's
        assert two["losses"] == pytest.approx(one.losses, rel=1e-3)
        torch.testing.assert_close(
            load_file("two/model.safetensors"), load_file("out/model.safetensors"), atol=2e-3, rtol=0
        )
