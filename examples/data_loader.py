"""torch's DataLoader on pyfence's queues. It needs no room in /dev/shm.

usage: python data_loader.py [fork|spawn|forkserver]
"""

import sys
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset
from torch.utils.data._utils.collate import collate, default_collate_fn_map

import pyfence.multiprocessing as mp

IMAGES = 512


class Images(Dataset[dict[str, Any]]):
    def __len__(self) -> int:
        return IMAGES

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"image": torch.full((3, 224, 224), float(index)), "label": index}


def stack(tensors: list[torch.Tensor], **unused: object) -> torch.Tensor:
    return torch.stack(tensors)


def collate_privately(samples: list[Any]) -> Any:
    """Like torch's default, which in a worker would stack into torch's own shared memory."""
    return collate(samples, collate_fn_map=default_collate_fn_map | {torch.Tensor: stack})


def main(method: str = "fork") -> None:
    loader = DataLoader(
        Images(),
        batch_size=64,  # 37 MiB, and four batches are on their way at a time
        num_workers=2,
        collate_fn=collate_privately,
        multiprocessing_context=mp.get_context(method),
    )
    labels = []
    for batch in loader:
        if not torch.equal(batch["image"].mean((1, 2, 3)).round().long(), batch["label"]):
            sys.exit("a batch is wrong")
        labels += batch["label"].tolist()
    if labels != list(range(IMAGES)):
        sys.exit("a batch is missing")
    print(f"{IMAGES} images arrived whole and in order")


if __name__ == "__main__":
    main(*sys.argv[1:])
