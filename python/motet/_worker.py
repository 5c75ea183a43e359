"""Runs groups of items in shared passes. It knows nothing of clusters."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from ._errors import Error, FailedError
from ._items import Item, Outcome
from ._job import Job
from ._model import Model
from ._results import Result


def failure(item: Item, error: Exception) -> Outcome:
    known = error if isinstance(error, Error) else FailedError(f"{type(error).__name__}: {error}")
    return Outcome(item.id, item.line, error=known)


class Worker:
    """Keeps the model of its latest group open."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._path: str | None = None
        self._model: Model | None = None

    def run(self, group: list[Item]) -> list[Outcome]:
        """An outcome for each item. They are all for one model."""
        try:
            model = self._open(group[0].model)
        except Error as error:
            return [failure(item, error) for item in group]
        outcomes: list[Outcome] = []
        started: list[tuple[Item, Job[Result]]] = []
        with ExitStack() as jobs:
            for item in group:
                try:
                    started.append((item, jobs.enter_context(model.start(item.task, **item.loaded()))))
                except Exception as error:
                    outcomes.append(failure(item, error))
            for item, job in started:
                try:
                    outcomes.append(Outcome(item.id, item.line, job.result()))
                except Exception as error:
                    outcomes.append(failure(item, error))
                job.close()  # With its image, if it has one.
        return outcomes

    def _open(self, path: str) -> Model:
        if self._model is None or self._model.closed or path != self._path:
            if self._model:
                self._model.close()
            self._model, self._path = Model(path, **self._settings), path
        return self._model
