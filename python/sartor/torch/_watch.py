"""Notices when weights may have been written.

A tensor's version counter would not do: writes through `.data` or NumPy, and fused optimisers,
leave it as it is. Each weight is watched in one of three ways:

- A small one is hashed in each call.
- A storage that PyTorch owns is marked copy-on-write, with no other owner. PyTorch clears the mark,
  and copies nothing, when any code asks for a pointer through which it could write.
- For a private mapping of a file, as safetensors makes, the page tables show the first write.
"""

import functools
import itertools
import operator
import weakref
from collections.abc import Sequence
from pathlib import Path

import torch

from sartor import _native

_is_marked = torch._C._is_cow_tensor
_address_of = operator.methodcaller("const_data_ptr")


class _Marks:
    """Numbers each time that a storage is marked. Several watches may share a storage, and none
    must mistake another's new mark for its own."""

    def __init__(self) -> None:
        self._counter = itertools.count(1)
        self._numbers: dict[int, tuple[int, weakref.ref[torch.UntypedStorage]]] = {}
        self.epoch = 0
        """Changes whenever a storage gets a number, or one that has a number is freed."""

    def number_of(self, tensor: torch.Tensor) -> int | None:
        entry = self._numbers.get(id(tensor.untyped_storage()))
        return entry[0] if entry else None

    def renew(self, tensor: torch.Tensor) -> None:
        storage = tensor.untyped_storage()
        self.epoch = number = next(self._counter)
        forget = functools.partial(self._forget, id(storage))
        self._numbers[id(storage)] = number, weakref.ref(storage, forget)

    def _forget(self, key: int, _: object) -> None:
        self._numbers.pop(key, None)
        self.epoch = next(self._counter)


_marks = _Marks()


def _mark(tensor: torch.Tensor) -> bool:
    """Marks the storage copy-on-write, and returns whether that will reveal every write."""
    storage = tensor.untyped_storage()
    # A NumPy view writes without asking PyTorch. Making one fixes the storage's size for good, and
    # holds the storage, beside this tensor and the Python object.
    if not storage.resizable() and torch._C._storage_Use_Count(storage._cdata) > 2:
        return False
    if _is_marked(tensor) and _marks.number_of(tensor):
        return True
    _marks.renew(tensor)
    try:
        torch._lazy_clone(tensor.detach())
    except RuntimeError:  # The memory is not PyTorch's own.
        return False
    return True


def _private_file_mappings() -> list[range]:
    try:
        rows = [line.split() for line in Path("/proc/self/maps").read_bytes().splitlines()]
    except OSError:
        return []
    limits = (row[0].split(b"-") for row in rows if row[1].endswith(b"p") and row[4] != b"0")
    return [range(int(start, 16), int(end, 16)) for start, end in limits]


def content_hash(tensor: torch.Tensor) -> tuple[int, int]:
    """For a dense tensor."""
    return _native.hash_memory(_address_of(tensor), tensor.nbytes)


class Watch:
    """Watches dense CPU tensors from now on. It keeps none of them alive."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self._addresses = list(map(_address_of, tensors))
        large = [i for i, x in enumerate(tensors) if x.nbytes > _native.MAX_HASHED_BYTES]
        self._marked = [i for i in large if _mark(tensors[i])]
        others = set(large) - set(self._marked)
        mapped = set()
        for mapping in _private_file_mappings() if others else []:
            for i in others:
                start = self._addresses[i]
                if start in mapping and start + tensors[i].nbytes <= mapping.stop:
                    mapped.add(i)
        for i in mapped:
            if not _marks.number_of(tensors[i]):
                _marks.renew(tensors[i])
        self._numbers = {i: _marks.number_of(tensors[i]) for i in large}
        self._epoch = _marks.epoch
        self._memory = _native.MemoryWatch(
            [(_address_of(x), x.nbytes, i in mapped) for i, x in enumerate(tensors)]
        )
        self.unwatchable = (others - mapped) | set(self._memory.changed([]))
        """The positions of those whose writes could go unseen."""

    def touched(self, tensors: Sequence[torch.Tensor]) -> Sequence[int]:
        """The positions at which `tensors` may differ from what the watched ones held at first."""
        addresses = list(map(_address_of, tensors))
        moved = []
        if addresses != self._addresses:
            moved = [i for i, address in enumerate(addresses) if address != self._addresses[i]]
        found = self._memory.changed(moved)
        found += [i for i in self._marked if not _is_marked(tensors[i])]
        if (epoch := _marks.epoch) != self._epoch:
            found += [i for i, n in self._numbers.items() if _marks.number_of(tensors[i]) != n]
            if not found:
                self._epoch = epoch
        return found
