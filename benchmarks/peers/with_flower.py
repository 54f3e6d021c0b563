"""Flower's simulation, with a Ray actor for each core. A step's test rides on its first round's message."""

import os
import tempfile
from pathlib import Path

import numpy as np
import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation
from torch_client import accuracy, network, train
from workloads import Workload, report, timed


def client_app(work: Workload, folder: Path) -> ClientApp:
    app, model = ClientApp(), network(work)

    @app.train()
    def one_round(message: Message, context: Context) -> Message:
        config, client = message.content["config"], context.node_config["partition-id"]
        x, y = (torch.tensor(np.load(folder / f"{n}.npy", mmap_mode="r")[config["step"], client]) for n in "xy")
        model.load_state_dict(message.content["arrays"].to_torch_state_dict())
        metrics = {"num-examples": len(y), "accuracy": accuracy(model, x, y) if config["server-round"] == 1 else 0.0}
        train(work, model, x, y)
        content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": MetricRecord(metrics)})
        return Message(content, reply_to=message)

    return app


def measure(work: Workload) -> dict[str, object]:
    server, result, shared = ServerApp(), {}, [ArrayRecord(network(work).state_dict())]

    @server.main()
    def serve(grid: Grid, _: Context) -> None:
        def step(index: int) -> float:
            strategy = FedAvg(fraction_evaluate=0, min_train_nodes=work.clients, min_available_nodes=work.clients)
            done = strategy.start(grid, shared[0], work.rounds, train_config=ConfigRecord({"step": index}))
            shared[0] = done.arrays
            return done.train_metrics_clientapp[1]["accuracy"]

        result.update(timed(work, step))

    with tempfile.TemporaryDirectory() as folder:
        for name, array in zip("xy", work.data(), strict=True):
            np.save(Path(folder, name), array)
        ray = {"address": "local", "include_dashboard": False, "_node_ip_address": "127.0.0.1"}
        ray["num_cpus"] = len(os.sched_getaffinity(0))
        backend = {"client_resources": {"num_cpus": 1, "num_gpus": 0.0}, "init_args": ray}
        run_simulation(server, client_app(work, Path(folder)), work.clients, backend_config=backend)
    return result


if __name__ == "__main__":
    assert len(Path("/proc/self/net/route").read_text().splitlines()) <= 1, "start this through benchmarks/speed.py"
    report(measure)
