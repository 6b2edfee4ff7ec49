"""torch's tensors in a message. Nothing here imports torch.

torch's reducers for multiprocessing move a tensor into shared memory and send a handle. These send
the value of one that is private and on the CPU. Their pickles name only torch, so that any receiver
can load them.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod
from operator import methodcaller, mul
from pickle import PickleBuffer
from typing import Any

from .._core.views import owned_view
from .messages import Strided
from .payloads import buffer_for

Reducer = Callable[[Any], Any]

_OWN_WAY: Reducer = methodcaller("__reduce_ex__", 5)


class _Call:
    """Unpickles as the result of a call."""

    __slots__ = ("_reduced",)

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


class Reducers(dict[type, Reducer]):
    """A dispatch table, with these reducers in place of torch's and for each subclass of Tensor."""

    def __init__(self, table: dict[type, Reducer], torch: Any, written_to: set[PickleBuffer]):
        super().__init__(table)
        self._torch, self._written_to = torch, written_to
        self._usual = torch.Tensor.__reduce_ex__, torch.nn.Parameter.__reduce_ex__
        for cls, theirs in table.items():
            if getattr(theirs, "__module__", None) != "torch.multiprocessing.reductions":
                continue
            if issubclass(cls, torch.Tensor):
                self[cls] = partial(self._tensor, theirs)
            elif cls is torch.UntypedStorage:
                self[cls] = partial(self._storage, theirs)

    def __missing__(self, cls: type[Any]) -> Reducer:
        tensor = self._torch.Tensor
        if (
            issubclass(cls, tensor)
            and cls.__reduce_ex__ in self._usual
            and cls.__torch_dispatch__ is tensor.__torch_dispatch__
        ):
            return partial(self._tensor, _OWN_WAY)
        raise KeyError(cls)

    def _storage(self, theirs: Reducer, storage: Any) -> Any:
        """For the tensors that pickle themselves, such as quantized ones."""
        if storage.device.type != "cpu" or storage.is_shared():
            return theirs(storage)
        whole = self._torch.empty(0, dtype=self._torch.uint8, device="cpu").set_(storage)
        return methodcaller("untyped_storage"), (whole,)

    def _tensor(self, theirs: Reducer, tensor: Any) -> Any:
        torch = self._torch
        if not tensor.is_cpu:
            return theirs(tensor)
        if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
            reduced = _OWN_WAY(tensor)
            if not tensor.requires_grad or len(reduced) > 2:
                return reduced
            # The pickle of a sparse one leaves that out.
            return methodcaller("requires_grad_"), (_Call(reduced[0], *reduced[1]),)
        storage = tensor.untyped_storage()
        if storage.is_shared():
            return theirs(tensor)
        value = self._value(tensor, storage)
        # These are flags, and resolving them would be a copy by torch's threads, as packing would.
        # After a fork those may hang.
        if tensor.is_conj():
            value = _Call(torch.conj, value)
        if tensor.is_neg():
            value = _Call(torch._neg_view, value)
        arguments = type(tensor), value, tensor.requires_grad
        # torch's reducers leave the attributes behind, so programs put anything there.
        if theirs is not _OWN_WAY or not (state := torch._utils._get_obj_state(tensor)):
            return torch.Tensor._make_subclass, arguments
        rebuild = torch._tensor._rebuild_from_type_v2  # which each checkpoint of a subclass names
        return rebuild, (torch.Tensor._make_subclass, type(tensor), arguments, state)

    def _value(self, tensor: Any, storage: Any) -> _Call:
        torch, dtype, shape, strides = self._torch, tensor.dtype, (*tensor.shape,), tensor.stride()
        if 0 in shape:
            return _Call(partial(torch.empty, dtype=dtype, device="cpu"), shape)
        at, size = tensor.data_ptr(), dtype.itemsize
        span = size * (1 + sum(map(mul, shape, strides)) - sum(strides))
        if not storage.data_ptr() or at + span > storage.data_ptr() + storage.nbytes():
            raise ValueError("this tensor's storage has been freed or shrunk, so it has no value")
        if _is_dense(shape, strides):
            buffer = PickleBuffer(owned_view(at, span, storage))
        else:
            buffer = buffer_for(Strided(at, size, shape, [size * it for it in strides], storage))
            strides = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
        self._written_to.add(buffer)
        flat = _Call(partial(torch.frombuffer, dtype=dtype), buffer)
        return _Call(torch.as_strided, flat, shape, strides)


def _is_dense(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Whether the items have no gaps and no repeats, in whatever order they lie."""
    expected = 1
    for stride, length in sorted(zip(strides, shape, strict=True)):
        if length > 1 and stride != expected:
            return False
        expected *= length
    return True
