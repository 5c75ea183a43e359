"""A model, and its tasks."""

import json
from collections.abc import Mapping
from ctypes import byref
from types import MappingProxyType
from typing import Any, Literal, overload

from numpy.typing import ArrayLike

from ._abi import lib
from ._backbone import Backbone
from ._conversation import Conversation
from ._engine import Engine, model_path
from ._errors import BadInputError, call
from ._image import Image
from ._job import Job, Made
from ._params import params_for, take_settings
from ._resource import exclusive
from ._results import GATHER, Answer, Dialogue, Result, Segmentation, Song, Speech, Transcript
from ._values import Path, wrong_type


class Model(Backbone):
    """Opens a folder, a GGUF file or "mini". `settings` are those of parameters("model").

    With no `engine` it has one of its own, and `settings` may hold that one's too. Each task's keywords are those of
    parameters(TASK).
    """

    def __init__(self, path: Path, engine: Engine | None = None, **settings: object) -> None:
        if not isinstance(engine, Engine | None):
            raise wrong_type("engine", "an Engine", engine)
        self.engine = engine or Engine(on_progress=None, **take_settings("engine", settings))

        def open_it() -> None:
            Backbone.__init__(self, lib.motet_model_close, self.engine)
            self._closes_parent = engine is None
            with params_for("model", settings) as params:
                self.engine._call_slowly(lib.motet_model_open, model_path(path), params, byref(self._handle.pointer))
            self.info = json.loads(lib.motet_model_describe(self._pointer))
            self._sizes = MappingProxyType(dict(self.info["sizes"]))

        self.engine._guard.run(open_it)

    def sing(self, lyrics: str = "", tags: str = "", **params: object) -> Song:
        return _finish(self.start("sing", lyrics=lyrics, tags=tags, **params))

    def render(self, codes: ArrayLike, **params: object) -> Song:
        """Audio from a song's codes. With the song's seed, it is the song's audio again."""
        return _finish(self.start("render", codes=codes, **params))

    def transcribe(self, audio: ArrayLike, **params: object) -> Transcript:
        """`audio` is mono, at sizes["input_hz"]."""
        if audio is None:
            raise wrong_type("audio", "an array", audio)
        return _finish(self.start("transcribe", audio=audio, **params))

    def say(self, text: str, **params: object) -> Speech:
        return _finish(self.start("say", text=text, **params))

    def ask(self, prompt: str, **params: object) -> Answer:
        return _finish(self.start("ask", prompt=prompt, **params))

    def segment(self, image: Image | ArrayLike, instruction: str | None = None, **params: object) -> Segmentation:
        return _finish(self.start("segment", image=image, instruction=instruction, **params))

    @exclusive
    def talk(self, /, **params: object) -> Conversation:
        if params.get("trace") is not None:
            raise BadInputError('a trace is written when a job ends; use start("talk", turns=...) for one')
        return Conversation(self.start("talk", **params))

    @exclusive
    def image(self, /, pixels: ArrayLike, **settings: object) -> Image:
        """From uint8 RGB, [height, width, 3]. Keep it to segment one picture several times."""
        return Image(self, self._sizes, pixels, settings)

    @overload
    def start(self, task: Literal["sing", "render"], /, **params: object) -> Job[Song]: ...
    @overload
    def start(self, task: Literal["transcribe"], /, **params: object) -> Job[Transcript]: ...
    @overload
    def start(self, task: Literal["say"], /, **params: object) -> Job[Speech]: ...
    @overload
    def start(self, task: Literal["talk"], /, **params: object) -> Job[Dialogue]: ...
    @overload
    def start(self, task: Literal["ask"], /, **params: object) -> Job[Answer]: ...
    @overload
    def start(self, task: Literal["segment"], /, **params: object) -> Job[Segmentation]: ...
    @overload
    def start(self, task: str, /, **params: object) -> Job[Result]: ...
    def start(self, task: str, /, **params: object) -> Job[Result]:
        """Checks a request and queues it; computes nothing.

        Besides its parameters, "segment" takes `image`; "transcribe" takes `audio`, or else is fed as it runs; and
        "talk" takes `turns`, each a mapping with "audio", "text" or both.
        """
        return self._start(task, params)

    @exclusive
    def _start(self, task: str, params: dict[str, Any]) -> Job[Result]:
        if not isinstance(task, str) or task not in GATHER:
            raise BadInputError(f"there is no task {task!r}; the tasks are: {', '.join(GATHER)}")
        audio = params.pop("audio", None) if task == "transcribe" else None
        turns = _checked_turns(params.pop("turns", None)) if task == "talk" else []
        given = params.pop("image", None) if task == "segment" else None
        image = self._image_for(given, take_settings("image", params)) if task == "segment" else None
        job: Job[Result] = Job(image or self, self.engine, task, self._sizes)
        job._closes_parent = image is not given
        try:
            with params_for(task, params, self._sizes.get("codebooks")) as filled:
                begin = lib.motet_job_start_on if image else lib.motet_job_start
                call(begin, (image or self)._pointer, filled, byref(job._handle.pointer))
            if audio is not None:
                job._listen_to(audio)
            for turn in turns:
                job._add_turn(turn.get("text"), turn.get("audio"))
        except BaseException:
            job.close()
            raise
        return job

    def _image_for(self, image: Image | ArrayLike | None, settings: dict[str, object]) -> Image:
        if image is None:
            raise BadInputError("segment needs an image")
        if not isinstance(image, Image):
            return self.image(image, **settings)
        if image._parent is not self:
            raise BadInputError("that image is another model's; make one with this model's image()")
        if settings:
            raise BadInputError(f"{', '.join(settings)} is fixed when an image is made; pass it to image()")
        return image


def _checked_turns(turns: object) -> list[Mapping[str, Any]]:
    if turns is None:
        return []
    if isinstance(turns, list | tuple) and all(isinstance(t, Mapping) and t.keys() <= {"audio", "text"} for t in turns):
        return list(turns)
    raise BadInputError('turns must be a list of mappings, each with "audio", "text" or both')


def _finish(job: Job[Made]) -> Made:
    with job:
        return job.result()
