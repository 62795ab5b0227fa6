"""Decides which weights a program holds as constants, which are packed and folded only once.

PyTorch passes the weights in each call, and one graph may serve several modules. Each module gets
a program of its own at once. When its weights change, it is compiled again once. After that it uses
a program that takes all weights as inputs, until they have stayed the same for so long that
freezing them would have repaid the compile.
"""

import threading
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import torch

from sartor.torch._watch import Watch, content_hash

Program = TypeVar("Program")

_GAIN = 0.25
"""The share of the run time that freezing is assumed to save."""
_MAX_MODULES = 128
_MAX_WASTED_COMPILES = 2
"""Beyond either of these, a new module waits like one whose weights have changed."""


@dataclass
class _Module(Generic[Program]):
    program: Program
    frozen: dict[int, tuple[int, int]] = field(default_factory=dict)
    """The content hash of each frozen argument, by its position."""
    watch: Watch | None = None
    may_recompile: bool = True
    seconds: float = 0
    """The time that its program has run."""
    reviewed_at: float = 0
    candidates: dict[int, tuple[int, int]] = field(default_factory=dict)
    """The hashes of the other weights at the last review."""


class Freezer(Generic[Program]):
    def __init__(
        self,
        weights: dict[int, int],
        compile_program: Callable[[Sequence[Any], Sequence[int]], Program],
    ) -> None:
        """`weights` has the bytes of each argument that may be frozen, by its position.
        `compile_program` takes a call's arguments, and the positions of those to freeze."""
        self._weights = weights
        self._compile_program = compile_program
        # A module is known by the storage of its largest weight.
        self._largest = max(weights, key=weights.__getitem__)
        self._modules: dict[int, _Module[Program]] = {}
        self._unfrozen: Program | None = None
        self._compile_seconds = 0.0
        self._wasted_compiles = 0
        self._lock = threading.Lock()

    def run(self, arguments: Sequence[Any], call: Callable[[Program, Sequence[Any]], Any]) -> Any:
        """Calls `call` with a program that is right for these arguments."""
        with self._lock:
            storage = arguments[self._largest].untyped_storage()
            module = self._modules.get(id(storage)) or self._add(storage, arguments)
            if module.watch:
                touched = module.watch.touched([arguments[i] for i in module.frozen])
                if touched:
                    self._verify(module, arguments, touched)
            if module.seconds - module.reviewed_at > self._compile_seconds / _GAIN / 2:
                self._review(module, arguments)
            program = module.program
        start = time.perf_counter()
        results = call(program, arguments)
        module.seconds += time.perf_counter() - start
        return results

    def _add(self, storage: torch.UntypedStorage, arguments: Sequence[Any]) -> _Module[Program]:
        waits = len(self._modules) >= _MAX_MODULES or self._wasted_compiles >= _MAX_WASTED_COMPILES
        module = self._compiled(arguments, [] if waits else list(self._weights))
        self._modules[id(storage)] = module
        weakref.finalize(storage, _drop_module, weakref.ref(self), id(storage)).atexit = False
        return module

    def drop(self, key: int) -> None:
        module = self._modules.pop(key)
        self._wasted_compiles += bool(module.frozen) and not self._has_paid(module)

    def _has_paid(self, module: _Module[Program]) -> bool:
        return module.seconds * _GAIN >= self._compile_seconds

    def _share(self, positions: Sequence[int]) -> float:
        return sum(self._weights[i] for i in positions) / sum(self._weights.values())

    def _compiled(self, arguments: Sequence[Any], wanted: Sequence[int]) -> _Module[Program]:
        """Freezes those of the wanted arguments that can be watched."""
        unwatchable = Watch([arguments[i] for i in wanted]).unwatchable
        positions = [position for i, position in enumerate(wanted) if i not in unwatchable]
        if not positions and self._unfrozen is not None:
            return _Module(self._unfrozen)
        # The watch comes first, so that it also sees a write during the compile.
        watch = Watch([arguments[i] for i in positions]) if positions else None
        hashes = {i: content_hash(arguments[i]) for i in positions}
        start = time.perf_counter()
        program = self._compile_program(arguments, positions)
        self._compile_seconds = time.perf_counter() - start
        if not positions:
            self._unfrozen = program
        return _Module(program, hashes, watch)

    def _refreeze(
        self, module: _Module[Program], arguments: Sequence[Any], wanted: Sequence[int]
    ) -> None:
        vars(module).update(vars(self._compiled(arguments, wanted)), may_recompile=False)

    def _verify(
        self, module: _Module[Program], arguments: Sequence[Any], touched: Sequence[int]
    ) -> None:
        """Most alarms are false: saving a model, for one, asks for writable pointers."""
        positions = list(module.frozen)
        watch = Watch([arguments[i] for i in positions])
        changed = [
            positions[i]
            for i in {*touched, *watch.unwatchable}
            if i in watch.unwatchable
            or content_hash(arguments[positions[i]]) != module.frozen[positions[i]]
        ]
        if not changed:
            module.watch = watch
        elif not module.may_recompile and not self._has_paid(module):
            self._refreeze(module, arguments, [])
        elif self._share(changed) > 0.5:  # Such as by `load_state_dict`.
            self._refreeze(module, arguments, positions)
        else:  # Such as a counter, or an adapter that is being trained.
            self._refreeze(module, arguments, [i for i in positions if i not in changed])

    def _review(self, module: _Module[Program], arguments: Sequence[Any]) -> None:
        """Freezes the weights that are as they were at the last review, if they are many."""
        module.reviewed_at = module.seconds
        earlier, others = module.candidates, [i for i in self._weights if i not in module.frozen]
        module.candidates = {i: content_hash(arguments[i]) for i in others}
        steady = [i for i in others if earlier.get(i) == module.candidates[i]]
        unwatchable = Watch([arguments[i] for i in steady]).unwatchable
        steady = [position for i, position in enumerate(steady) if i not in unwatchable]
        if self._share(steady) > 0.1:
            self._refreeze(module, arguments, [*module.frozen, *steady])


def _drop_module(reference: "weakref.ref[Freezer[Any]]", key: int) -> None:
    if freezer := reference():
        freezer.drop(key)
