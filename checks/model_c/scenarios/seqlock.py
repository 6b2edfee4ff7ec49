"""The sequence lock. seqlock.c has the calls."""

from checks.model_c.library import scenario


@scenario("seqlock.h:*")
def a_value_that_is_read_is_whole(c):
    def writer():
        c.pair_write(c.address(0), 1)
        c.pair_write(c.address(0), 2)

    def reader():
        assert c.pair_try_read(c.address(0)) in (-1, 0, 11, 22)

    return writer, reader
