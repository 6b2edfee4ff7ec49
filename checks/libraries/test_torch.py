"""Tensors through the channels. The right answers are those of torch's own pickles."""

import io
import multiprocessing
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.multiprocessing
from peers import Channel, child, own_folder, with_mount
from support import PATIENCE

import pyfence as pf

DTYPES = sorted({it for it in vars(torch).values() if isinstance(it, torch.dtype)}, key=str)
LARGE = 1 << 17
EXAMPLE = Path(__file__).parents[2] / "examples" / "data_loader.py"


class Tagged(torch.Tensor):
    pass


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    yield from own_folder(monkeypatch)


@pytest.fixture
def tasks():
    with pf.Queue() as made:
        yield made


def through(tasks, value, **how):
    tasks.put(value)
    return tasks.get(**how)


def is_same(one, other):
    kinds = [(type(it), it.dtype, it.shape, it.requires_grad, it.layout) for it in (one, other)]
    return kinds[0] == kinds[1] and torch.equal(one.to_dense(), other.to_dense())


def is_in_a_channel(tensor):
    with open("/proc/self/maps") as maps:
        for line in maps:
            bounds, permissions = line.split()[:2]
            first, last = (int(bound, 16) for bound in bounds.split("-"))
            if first <= tensor.data_ptr() < last:
                return permissions.endswith("s")


@pytest.mark.parametrize("length", [3, LARGE])
def test_a_reused_tensor_arrives_as_it_was_put(tasks, length):
    tensor = torch.zeros(length)
    for number in range(3):
        tasks.put(tensor.fill_(number))
    assert [tasks.get()[-1].item() for _ in range(3)] == [0, 1, 2] and not tensor.is_shared()


def put_ones(tasks):
    tasks.put(torch.ones(5))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_tensor_outlives_its_sender(tasks, method):
    with child(put_ones, tasks, method=method):
        pass
    assert is_same(tasks.get(timeout=PATIENCE), torch.ones(5))


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize(
    "dtype", [it for it in DTYPES if not str(it).startswith("torch.q")], ids=str
)
@pytest.mark.parametrize("length", [16, LARGE])
@pytest.mark.parametrize("copy", [True, False])
def test_every_dtype_arrives(tasks, dtype, length, copy):
    data = torch.randint(2 if dtype is torch.bool else 256, (length,), dtype=torch.uint8)
    arrived = through(tasks, data.view(dtype), copy=copy)
    assert arrived.dtype is dtype and torch.equal(arrived.view(torch.uint8), data)


LAYOUTS = {
    "plain": lambda it: it,
    "permuted": lambda it: it.permute(3, 0, 2, 1),
    "channels last": lambda it: it.contiguous(memory_format=torch.channels_last),
    "offset": lambda it: it[1],
    "gaps": lambda it: it[:, ::2, 1:, ::3],
    "expanded": lambda it: it[:1].expand(3, -1, -1, -1),
    "overlapping": lambda it: it.flatten().unfold(0, 4, 2),
    "diagonal": lambda it: it.diagonal(0, 2, 3),
    "scalar": lambda it: it[1, 2, 3, 4],
    "empty": lambda it: it[:, :0],
    "conjugate": lambda it: torch.complex(it.float(), it.float()).conj(),
    "negated": lambda it: torch.complex(it.float(), it.float()).conj().imag,
    "sparse": lambda it: it[0, 0].float().to_sparse(),
    "sparse leaf": lambda it: it[0, 0].float().to_sparse().requires_grad_(),
    "leaf": lambda it: it.requires_grad_(),
    "parameter": lambda it: torch.nn.Parameter(it),
    "frozen parameter": lambda it: torch.nn.Parameter(it, requires_grad=False),
    "subclass": lambda it: it.as_subclass(Tagged),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("side", [6, 128])
@pytest.mark.parametrize("copy", [True, False])
def test_any_strides_class_and_requires_grad_arrive(tasks, layout, side, copy):
    tensor = LAYOUTS[layout](torch.randn(2, 4, side, side).bfloat16())
    arrived = through(tasks, [tensor, tensor], copy=copy)
    assert is_same(arrived[0], tensor) and arrived[0] is arrived[1]
    if layout in ("permuted", "channels last"):
        assert arrived[0].stride() == tensor.stride()


def test_only_a_subclass_takes_its_attributes_along_as_in_multiprocessing(tasks):
    tensor = Tagged([1.0])
    tensor.label = "x"
    arrived = through(tasks, tensor)
    assert is_same(arrived, tensor) and arrived.label == "x"
    for tensor in torch.ones(2), torch.nn.Parameter(torch.ones(2)):
        tensor.loader = lambda: "which no pickle takes"
        arrived = through(tasks, tensor)
        assert is_same(arrived, tensor) and not vars(arrived)


def test_a_result_that_requires_grad_arrives_as_a_leaf_as_it_does_through_pickle(tasks):
    tensor = torch.ones(2, requires_grad=True) * 2
    arrived = through(tasks, tensor)
    assert is_same(arrived, pickle.loads(pickle.dumps(tensor))) and arrived.is_leaf


@pytest.mark.filterwarnings("ignore:.*(quantize|deprecated)")
def test_a_quantized_tensor_goes_by_value(tasks):
    tensor = torch.quantize_per_tensor(torch.rand(50), 0.1, 3, torch.quint8)
    arrived = through(tasks, tensor)
    assert torch.equal(arrived.dequantize(), tensor.dequantize()) and not tensor.is_shared()


def test_a_slice_costs_only_its_own_bytes(tasks):
    tasks.put(torch.zeros(1000, 1000)[5, ::100])
    assert len(tasks.get_bytes()) < 1000


def test_a_module_arrives_and_can_be_trained_and_saved(tasks):
    model = torch.nn.Linear(200, 200)
    for copy in True, False:
        arrived = through(tasks, model, copy=copy)
        arrived(torch.ones(200)).sum().backward()
        torch.optim.SGD(arrived.parameters(), 1).step()
        torch.save(arrived.state_dict(), file := io.BytesIO())
        file.seek(0)
        assert torch.equal(torch.load(file)["weight"], model.weight - 1)


@pytest.mark.parametrize("length", [3, LARGE])
@pytest.mark.parametrize("copy", [True, False])
def test_what_has_arrived_can_be_shared(tasks, length, copy):
    arrived = through(tasks, torch.ones(length), copy=copy).share_memory_()
    assert arrived.is_shared() and arrived.sum() == length


def test_a_tensor_without_its_storage_is_refused(tasks):
    tensor = torch.ones(LARGE)
    for nbytes in 4 * LARGE - 1, 0:
        tensor.untyped_storage().resize_(nbytes)
        with pytest.raises(ValueError, match="freed or shrunk"):
            tasks.put(tensor)
    assert tasks.empty()


def test_a_shared_tensor_still_goes_by_reference(tasks):
    def add_one(tasks):
        tasks.get().add_(1)

    tensor = torch.zeros(3).share_memory_()
    tasks.put(tensor)
    with child(add_one, tasks):
        pass
    assert tensor.tolist() == [1, 1, 1]


def test_the_standard_library_is_left_as_torch_set_it_up(tasks):
    through(tasks, torch.ones(2))
    theirs, tensor = multiprocessing.SimpleQueue(), torch.ones(2)
    theirs.put(tensor)
    assert theirs.get().is_shared() and tensor.is_shared()


@pytest.mark.parametrize("kind", ["pipe", "queue", "broadcast"])
def test_copy_false_gives_a_view_only_where_there_is_one_receiver(kind):
    with Channel(kind) as channel:
        channel.send(torch.ones(LARGE))
        assert not is_in_a_channel(channel.recv())
        channel.send({"small": torch.ones(3), "large": torch.ones(LARGE)})
        kept = channel.recv(copy=False)["large"].add_(1)[5:]
        for _ in range(5):
            channel.send(torch.zeros(LARGE))
            channel.recv(copy=False)
    assert is_in_a_channel(kept) == (kind != "broadcast") and (kept == 2).all()
    assert kind == "broadcast" or kept.untyped_storage().data_ptr() % 64 == 0


def test_a_forked_child_sends_and_receives_though_its_parent_has_used_torchs_threads(tasks):
    def relay(tensor):
        for it in tensor[::2], tensor, torch.view_as_complex(tensor.view(-1, 2)).conj():
            assert through(tasks, it).shape == it.shape

    torch.set_num_threads(2)
    with child(relay, torch.ones(1 << 22) + 1):
        pass


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_data_loader_example_runs_where_torchs_own_way_has_no_room(method):
    def run():
        os.environ.pop("PYFENCE_DIR")
        subprocess.run([sys.executable, EXAMPLE, method], check=True, timeout=PATIENCE)
        with pytest.raises(RuntimeError, match="No space left"):
            [torch.empty(64, 3, 224, 224).untyped_storage()._new_shared(37 << 20) for _ in "ab"]

    with_mount(run, "-t", "tmpfs", "-o", "size=64m", "tmpfs", "/dev/shm")
