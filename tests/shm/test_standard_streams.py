"""A daemon closes its standard streams, and later opens others under their numbers."""

import copy
import os

import pytest
from peers import child

import pyfence as pf


def test_no_channel_takes_the_number_of_a_closed_standard_stream():
    def daemon():
        os.closerange(0, 3)
        (first, second), tasks, server = pf.Pipe(), pf.Queue(), pf.Connection.create("name")
        client, twin = pf.Connection.attach("name"), copy.copy(first)
        tasks.fileno()
        for number in range(3):
            with pytest.raises(OSError):
                os.fstat(number)
        for _ in range(3):
            os.open(os.devnull, os.O_RDWR)
        twin.send(1), tasks.put(2), client.send(3)
        assert (second.recv(), tasks.get(), server.recv()) == (1, 2, 3)

    with child(daemon):
        pass
