"""pfl-research, in one process."""

from typing import Any

import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data import FederatedDataset, get_user_sampler
from pfl.data.dataset import Dataset
from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Metrics, Weighted
from pfl.model.pytorch import PyTorchModel
from torch_client import OPTIMIZERS, accuracy, network, on_best_threads
from workloads import Workload, report, timed


class Scored(TrainingProcessCallback):
    """Keeps the accuracy that pfl measures before each step's first round."""

    def after_central_iteration(self, metrics: Metrics, model: Any, *, central_iteration: int) -> tuple[bool, Metrics]:
        if not central_iteration:
            (self.accuracy,) = (value.overall_value for name, value in metrics if "before" in str(name))
        return False, Metrics()


def measure(work: Workload) -> dict[str, object]:
    (x, y), module, scored, now = map(torch.from_numpy, work.data()), network(work), Scored(), [0]
    module.loss = lambda x, y: torch.nn.functional.cross_entropy(module(x), y)
    module.metrics = lambda x, y: {"accuracy": Weighted(accuracy(module, x, y) * len(y), len(y))}
    model = PyTorchModel(module, OPTIMIZERS[work.optimizer], torch.optim.SGD(module.parameters(), lr=1))
    passes = work.local_steps * work.batch // work.samples  # pfl goes through a cell in order, so it is shuffled

    def cell(client: int) -> Dataset:
        rows = slice(None) if work.batch == work.samples else torch.randperm(work.samples)
        return Dataset((x[now[0], client][rows], y[now[0], client][rows]))

    clients = FederatedDataset(cell, get_user_sampler("minimize_reuse", list(range(work.clients))))
    backend = SimulatedBackend(clients, None)
    local = NNTrainHyperParams(local_num_epochs=passes, local_learning_rate=work.lr, local_batch_size=work.batch)
    rounds = NNAlgorithmParams(work.rounds, work.rounds, work.clients, 0)

    def step(index: int) -> float:
        now[0] = index
        settings = rounds, backend, model, local, NNEvalHyperParams(None), [scored]
        FederatedAveraging().run(*settings, send_metrics_to_platform=False)
        return scored.accuracy

    return timed(work, step)


if __name__ == "__main__":
    report(on_best_threads(measure))
