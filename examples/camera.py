"""A 1080p camera at 60 frames a second, and three readers that cannot slow it down.

A slow detector works on the newest frame, a recorder wants each one, and a viewer is killed and
restarted. Each knows only the Latest's name, so they could as well be separate programs.
"""

import multiprocessing
import os
import time
from multiprocessing.synchronize import Event

import numpy as np

import pyfence as pf

RATE = 60
PATIENCE = 60


def check(number: int, image: np.ndarray) -> None:
    assert image.shape == (1080, 1920, 3) and (image[:, 0] == number % 256).all(), "a torn frame"


def camera(name: str, stop: Event) -> None:
    image, number = np.zeros((1080, 1920, 3), np.uint8), 0
    with pf.Latest.create(name, keep=3) as frames:  # the recorder may be three frames behind
        start = time.monotonic()
        while not stop.wait(max(start + number / RATE - time.monotonic(), 0)):
            image[:, 0] = number % 256
            frames.send((number, image))
            number += 1
        print(f"camera: {number} frames, {number / (time.monotonic() - start):.0f} a second")


def detector(name: str) -> None:
    count = 0
    with pf.Latest.attach(name, PATIENCE) as frames:
        try:
            while True:
                number, image = frames.recv_many(frames.keep, copy=False)[-1]  # the newest
                time.sleep(0.15)  # a large model
                check(number, image)
                count += 1
        except EOFError:
            print(f"detector: {count} frames")


def recorder(name: str) -> None:
    count = 0
    with pf.Latest.attach(name, PATIENCE) as frames:
        for number, image in frames:  # until the camera closes
            check(number, image)
            count += 1
        print(f"recorder: {count} frames, {frames.missed} missed")


def viewer(name: str, showing: pf.Queue[int]) -> None:
    with pf.Latest.attach(name, PATIENCE) as frames:
        showing.put(frames.peek()[0])
        while True:
            check(*frames.peek(copy=False))
            time.sleep(1 / 30)


def main() -> None:
    context = multiprocessing.get_context("spawn")
    name, stop, showing = f"camera-{os.getpid()}", context.Event(), pf.Queue[int]()
    others = [
        context.Process(target=camera, args=(name, stop), daemon=True),
        context.Process(target=detector, args=(name,), daemon=True),
        context.Process(target=recorder, args=(name,), daemon=True),
    ]
    for process in others:
        process.start()
    for _ in range(3):
        window = context.Process(target=viewer, args=(name, showing), daemon=True)
        window.start()
        print(f"viewer: started at frame {showing.get(timeout=PATIENCE)}")
        time.sleep(0.5)
        window.kill()
        window.join()
    stop.set()
    for process in others:
        process.join()
        assert process.exitcode == 0


if __name__ == "__main__":
    main()
