"""Runs a batch on a Ray cluster, with a loaded model in each actor. Placing, restarting and retrying are Ray's."""

import itertools
import math
from collections.abc import Generator, Iterator, Mapping
from typing import Any

from ._errors import BadInputError, FailedError
from ._items import Item, Items, Outcome, read_items
from ._params import params_for, take_settings
from ._values import Path, as_count
from ._worker import Worker, failure

try:
    import ray
    from ray.exceptions import RayError
    from ray.util import ActorPool
except ImportError as error:
    raise ImportError("motet.ray needs Ray; install Motet with its extra: '.[ray]'") from error

__all__ = ["Outcome", "run"]


def run(
    items: Items,
    model: Path | None = None,
    *,
    actors: int | None = None,
    threads: int | None = None,
    group_size: int = 8,
    retries: int = 2,
    ray_options: Mapping[str, Any] | None = None,
    **settings: object,
) -> Generator[Outcome, None, None]:
    """Yields one Outcome for each item, in the order in which they end. Call ray.init first.

    `items` are those of `motet batch`: a JSON Lines file, or mappings, whose inputs may also be arrays. `model` is for
    those that name none, and `settings` are Model's. By default each node gets one actor, and a node's actors share its
    CPUs. An actor takes `group_size` items at a time, which share passes. `ray_options`, such as {"num_gpus": 1}, are
    for each actor.

    Ray restarts an actor that dies and gives it its group again, up to `retries` times. After that the group's items
    run one by one, so that only an item that kills its worker fails.
    """
    as_count("group_size", group_size, least=1)
    for_model = dict(settings)
    with (
        params_for("engine", take_settings("engine", for_model) | {"threads": threads}),
        params_for("model", for_model),
    ):
        pass  # Wrong settings would fail every item.
    read = list(read_items(items, model))
    n_actors, threads = _share_out(actors, threads)
    options = {
        "num_cpus": threads,
        "scheduling_strategy": "SPREAD",
        "max_restarts": -1,
        "max_task_retries": as_count("retries", retries, least=1),
        **(ray_options or {}),
    }
    actor_class = ray.remote(Worker).options(**options)

    def outcomes() -> Generator[Outcome, None, None]:
        yield from (item for item in read if isinstance(item, Outcome))
        groups = list(_grouped([item for item in read if isinstance(item, Item)], group_size, n_actors))
        while groups:
            workers = [actor_class.remote(settings | {"threads": threads}) for _ in groups[:n_actors]]
            try:
                groups = yield from _attempt(workers, groups)
            finally:
                for worker in workers:
                    ray.kill(worker)

    return outcomes()


def _share_out(actors: int | None, threads: int | None) -> tuple[int, int]:
    if not ray.is_initialized():
        raise BadInputError("Ray is not connected; call ray.init first")
    cpus = [count for node in ray.nodes() if node["Alive"] and (count := int(node["Resources"].get("CPU", 0)))]
    if not cpus and not (actors and threads):
        raise BadInputError("the cluster has no CPUs yet; give both actors and threads, and Ray will wait for them")
    if cpus and actors is None and threads is not None and threads > max(cpus):
        raise BadInputError(f"no node has {threads} CPUs; ask for at most {max(cpus)} threads")
    actors = len(cpus) if actors is None else as_count("actors", actors, least=1)
    if threads is None:
        threads = max(1, min(cpus) // math.ceil(actors / len(cpus)))
    return actors, as_count("threads", threads, least=1)


def _grouped(items: list[Item], group_size: int, n_actors: int) -> Iterator[list[Item]]:
    """One model after another, so that an actor opens each once. A small batch is spread over all the actors."""
    size = max(1, min(group_size, math.ceil(len(items) / n_actors)))
    for _, of_one_model in itertools.groupby(sorted(items, key=lambda item: item.model), lambda item: item.model):
        while group := list(itertools.islice(of_one_model, size)):
            yield group


def _attempt(workers: list[Any], groups: list[list[Item]]) -> Generator[Outcome, None, list[list[Item]]]:
    """Yields what the workers finish, and returns the groups that are still to run."""
    pool = ActorPool(workers)
    unfinished = {item.line for group in groups for item in group}
    calls: dict[int, Any] = {}  # By the line of the group's first item.

    def submit(worker: Any, group: list[Item]) -> Any:
        calls[group[0].line] = worker.run.remote(group)
        return calls[group[0].line]

    for group in groups:
        pool.submit(submit, group)
    while pool.has_next():
        # An actor whose node is lost restarts only where there is room, so those with nothing left to do make some.
        while (idle := pool.pop_idle()) is not None:
            ray.kill(idle)
        try:
            outcomes = pool.get_next_unordered()
        except RayError as error:
            if getattr(error, "actor_init_failed", False):
                raise FailedError(f"an actor did not start; is Motet installed on every node? {error}") from None
            continue  # The pool does not say whose it was. What is unfinished does.
        for outcome in outcomes:
            unfinished.remove(outcome.line)
            calls.pop(outcome.line, None)
            yield outcome

    again: list[list[Item]] = []
    for group in groups:
        first = group[0]
        if first.line not in unfinished:
            continue
        if len(group) > 1 or first.line not in calls:
            again += ([item] for item in group)
            continue
        try:
            yield from ray.get(calls[first.line], timeout=0)
        except RayError as error:
            yield failure(first, FailedError(f"its worker was lost each time that it ran: {error}"))
    return again
