"""One optimisation step: forward, backward, update."""

import math

import torch
from torch import Tensor

from medda.devices import is_cuda
from medda.methods.base import Batch, Losses, Method, Optimisation
from medda.training.hardware import Hardware

STEPS_BEFORE_RECORDING = 3  # cuDNN picks its kernels and the optimiser makes its buffers.


class Stepper:
    def __init__(self, method: Method, optimisation: Optimisation, hardware: Hardware) -> None:
        self.optimisation, self.steps, self.hardware = optimisation, method.steps, hardware
        method.to(hardware.device)
        optimiser = _optimiser(method, optimisation, fused=is_cuda(hardware.device))
        self.module, self.optimiser = hardware.fabric.setup(method, optimiser)

    def __call__(self, step: int, batch: Batch) -> Losses:
        for group in self.optimiser.param_groups:
            group["lr"] = group["factor"] * self.rate(step)
        return self.descend(batch)

    def rate(self, step: int) -> float:
        rate, decay = self.optimisation.rate, self.optimisation.decay
        if decay is None:
            return rate * (1 + math.cos(math.pi * step / self.steps)) / 2
        return float(rate * (1 + decay * step) ** -0.75)

    def descend(self, batch: Batch) -> Losses:
        self.optimiser.zero_grad()
        with self.hardware.autocast():
            losses: Losses = self.module(batch)
        self.hardware.fabric.backward(torch.stack(list(losses.values())).sum())
        self.optimiser.step()
        return {name: loss.detach() for name, loss in losses.items()}


class GraphStepper(Stepper):
    """Replays the step as one CUDA graph: at usual batch sizes, launching kernels is most of it."""

    def __init__(self, method: Method, optimisation: Optimisation, hardware: Hardware) -> None:
        super().__init__(method, optimisation, hardware)
        self.rates = torch.zeros(len(self.optimiser.param_groups), device=hardware.device).unbind()
        self.stream = torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()
        self.calls = 0

    def __call__(self, step: int, batch: Batch) -> Losses:
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate.fill_(group["factor"] * self.rate(step))
        self.calls += 1
        if self.calls <= STEPS_BEFORE_RECORDING:
            return self._rehearse(batch)
        if self.calls == STEPS_BEFORE_RECORDING + 1:
            self._record(batch)
        for recorded, fresh in zip(self.batch, batch, strict=True):
            recorded.copy_(fresh)
        self.graph.replay()
        return {name: loss.clone() for name, loss in self.losses.items()}

    def _rehearse(self, batch: Batch) -> Losses:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            losses = self.descend(batch)
        torch.cuda.current_stream().wait_stream(self.stream)
        return losses

    def _record(self, batch: Batch) -> None:
        self.batch = Batch(*map(Tensor.clone, batch))
        with torch.cuda.graph(self.graph, stream=self.stream):
            self.losses = self.descend(self.batch)


def make_stepper(
    method: Method, optimisation: Optimisation, hardware: Hardware, *, graphs: bool
) -> Stepper:
    on_one_gpu = is_cuda(hardware.device) and hardware.fabric.world_size == 1
    kind = GraphStepper if graphs and on_one_gpu and method.repeatable_step else Stepper
    return kind(method, optimisation, hardware)


def _optimiser(method: Method, settings: Optimisation, fused: bool) -> torch.optim.Optimizer:
    in_backbone = set(method.network.encoder.parameters())
    by_factor: dict[float, list[Tensor]] = {}
    for parameter in method.parameters():
        if parameter.requires_grad:
            factor = settings.backbone_factor if parameter in in_backbone else 1.0
            by_factor.setdefault(factor, []).append(parameter)
    groups = [{"params": members, "factor": factor} for factor, members in by_factor.items()]
    if settings.adam:
        return torch.optim.Adam(groups, weight_decay=settings.weight_decay, fused=fused)
    return torch.optim.SGD(
        groups,
        momentum=0.9,
        weight_decay=settings.weight_decay,
        nesterov=settings.nesterov,
        fused=fused,
    )
