"""JAX: a whole step in one compiled call, with vmap over the clients and scan over rounds and local steps."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from workloads import Workload, report, timed


def scores(weights: list[jax.Array], x: jax.Array) -> jax.Array:
    return jax.nn.relu(x @ weights[0].T + weights[1]) @ weights[2].T + weights[3]


def loss(weights: list[jax.Array], x: jax.Array, y: jax.Array) -> jax.Array:
    return -(jax.nn.log_softmax(scores(weights, x)) * jax.nn.one_hot(y, len(weights[3]))).sum(-1).mean()


def measure(work: Workload) -> dict[str, object]:
    (x, y), rng, each = work.data(), np.random.default_rng(2), jax.tree.map
    shared, whole = [jnp.array(array) for array in work.weights()], work.batch == work.samples

    def client(weights: Any, x: jax.Array, y: jax.Array, batches: jax.Array) -> Any:
        def update(state: Any, rows: jax.Array) -> Any:
            weights, first, second, count = state
            gradient = jax.grad(loss)(weights, *((x, y) if whole else (x[rows], y[rows])))
            if work.optimizer == "adam":
                first = each(lambda m, g: 0.9 * m + 0.1 * g, first, gradient)
                second = each(lambda v, g: 0.999 * v + 0.001 * g * g, second, gradient)
                scale, unbias = 1 - 0.9**count, 1 - 0.999**count
                gradient = each(lambda m, v: m / scale / (jnp.sqrt(v / unbias) + 1e-8), first, second)
            return (each(lambda w, g: w - work.lr * g, weights, gradient), first, second, count + 1), None

        zeros = each(jnp.zeros_like, weights) if work.optimizer == "adam" else None
        return jax.lax.scan(update, (weights, zeros, zeros, 1.0), batches)[0][0]

    @jax.jit
    def whole_step(weights: Any, x: jax.Array, y: jax.Array, batches: jax.Array) -> Any:
        def one_round(weights: Any, batches: jax.Array) -> Any:
            return each(lambda w: w.mean(0), jax.vmap(client, (None, 0, 0, 0))(weights, x, y, batches)), None

        return (scores(weights, x).argmax(-1) == y).mean(), jax.lax.scan(one_round, weights, batches)[0]

    def step(index: int) -> float:
        # On a CPU, NumPy draws the batches faster than JAX does.
        shape = work.rounds, work.clients, work.local_steps, 0 if whole else work.batch
        batches = rng.integers(work.samples, size=shape, dtype=np.int32)
        scored, shared[:] = jax.block_until_ready(whole_step(shared, x[index], y[index], batches))
        return float(scored)

    return timed(work, step)


if __name__ == "__main__":
    report(measure)
