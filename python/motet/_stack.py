"""A model's transformers: embeddings in, hidden states out."""

from ctypes import byref, sizeof
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from ._abi import Row, lib
from ._errors import BadInputError, call
from ._resource import Resource, exclusive
from ._results import Sizes
from ._values import Floats, Ints, as_count, as_floats, as_ints, as_text


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows to append to one sequence."""

    sequence: "Sequence"
    embeddings: ArrayLike  # [rows, input_width]
    _: KW_ONLY
    taps: ArrayLike | None = None  # The rows whose states are wanted, such as [-1]. Default: all.
    positions: ArrayLike | None = None  # [rows], for RoPE alone. Default: each row's place in the sequence.
    n_visible: ArrayLike | None = None  # [rows]: how many of the sequence's first rows each sees. 0 is up to itself.
    additions: ArrayLike | None = None  # [rows, n, width]: a row's ith is added to the output of layer i.


class Stack(Resource):
    """Made by Model.stack."""

    def __init__(self, model: Resource, sizes: Sizes, name: str) -> None:
        super().__init__(None, model)
        call(lib.motet_model_stack, model._pointer, as_text("name", name), byref(self._handle.pointer))
        self.name = name
        self._input_width, self._width = sizes[f"{name}.input_width"], sizes[f"{name}.width"]

    @exclusive
    def sequence(self, capacity: int) -> "Sequence":
        """An empty sequence, with room reserved for `capacity` rows."""
        made = Sequence(self)
        call(lib.motet_sequence_new, self._pointer, as_count("capacity", capacity), byref(made._handle.pointer))
        return made

    @exclusive
    def run(self, *parts: Rows) -> list[Floats]:
        """One pass over all the rows, which share one read of the weights. Gives each part's states, [taps, width].

        Rows that are refused change nothing. After any other failure, clear or close the pass's sequences.
        """
        rows: list[Row] = []
        lengths: dict[Sequence, int] = {}
        laid_out = [self._lay_out(part, rows, lengths) for part in parts]
        call(lib.motet_stack_run, self._pointer, (Row * len(rows))(*rows), len(rows), sizeof(Row))
        return [states[taps] for states, taps, _ in laid_out]

    def _lay_out(self, part: Rows, rows: list[Row], lengths: dict["Sequence", int]) -> tuple[Floats, Ints, object]:
        """Adds to `rows`. Returns where the states will be, which are wanted, and arrays that must outlive the pass."""
        if not isinstance(part, Rows) or not isinstance(part.sequence, Sequence):
            raise BadInputError("a pass takes Rows(sequence, embeddings), each as an argument of its own")
        if part.sequence._guard is not self._guard:
            raise BadInputError("that sequence is of another engine's stack")
        sequence = part.sequence._pointer
        embeddings = as_floats("embeddings", part.embeddings, ["rows", self._input_width])
        count, first = len(embeddings), lengths.get(part.sequence, len(part.sequence))
        lengths[part.sequence] = first + count

        def given(value: ArrayLike | None, default: ArrayLike) -> ArrayLike:
            return default if value is None else value

        taps = as_ints("taps", given(part.taps, range(count)), ["taps"])
        positions = as_ints("positions", given(part.positions, range(first, first + count)), [count])
        n_visible = as_ints("n_visible", given(part.n_visible, [0] * count), [count])
        no_additions = np.empty((count, 0, self._width))
        additions = as_floats("additions", given(part.additions, no_additions), [count, "layers", self._width])
        if ((taps < -count) | (taps >= count)).any():
            raise BadInputError(f"taps must be of the {count} rows given, from {-count} to {count - 1}")

        states, is_tapped = np.empty((count, self._width), np.float32), np.zeros(count, bool)
        is_tapped[taps] = True
        for i in range(count):
            embedding, added = embeddings[i].ctypes.data, additions[i]
            state = states[i].ctypes.data if is_tapped[i] else None
            rows.append(Row(sequence, embedding, state, positions[i], n_visible[i], added.ctypes.data, len(added)))
        return states, taps, (embeddings, additions)


class Sequence(Resource):
    """What a stack remembers of the rows appended so far. Made by Stack.sequence."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(lib.motet_sequence_free, stack)
        self.stack = stack

    def append(
        self,
        embeddings: ArrayLike,
        *,
        taps: ArrayLike | None = None,
        positions: ArrayLike | None = None,
        n_visible: ArrayLike | None = None,
        additions: ArrayLike | None = None,
    ) -> Floats:
        """A pass for this sequence alone. The arguments are those of Rows."""
        rows = Rows(self, embeddings, taps=taps, positions=positions, n_visible=n_visible, additions=additions)
        return self.stack.run(rows)[0]

    @exclusive
    def fork(self, capacity: int | None = None) -> "Sequence":
        """A sequence with the same past, which it shares. Either may go on or be closed first."""
        made, room = Sequence(self.stack), self.capacity if capacity is None else as_count("capacity", capacity)
        call(lib.motet_sequence_fork, self._pointer, room, byref(made._handle.pointer))
        return made

    @exclusive
    def clear(self) -> None:
        """Forgets every row and keeps the room."""
        lib.motet_sequence_clear(self._pointer)

    @property
    @exclusive
    def capacity(self) -> int:
        return int(lib.motet_sequence_capacity(self._pointer))

    @exclusive
    def __len__(self) -> int:
        return int(lib.motet_sequence_length(self._pointer))
