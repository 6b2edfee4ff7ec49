"""Installed packages, unedited: each lacks fences that x86 does not need."""

import os

import pytest
from prometheus_client import mmap_dict
from UltraDict import UltraDict

from pyfence import model


def fixes(scenario):
    with pytest.raises(model.Violation) as caught:
        model.check(scenario)
    return [(os.path.basename(fix.file), fix.line, fix.fence) for fix in caught.value.fixes]


@pytest.fixture
def metrics(tmp_path):
    """A worker adds a metric while `read(path)` collects them."""

    def make(read):
        def scenario():
            path.unlink(missing_ok=True)
            values = mmap_dict.MmapedDict(str(path))

            def worker():
                values.write_value("requests", 1.0, 0.0)

            def collector():
                for key, value, *_ in read(str(path)):
                    assert key == "requests" and value in (0.0, 1.0), (key, value)

            return worker, collector

        return scenario

    path = tmp_path / "counter.db"
    return make


def through_a_mapping(path):
    return mmap_dict.MmapedDict(path, read_mode=True).read_all_values()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_prometheus_publishes_its_used_length_without_a_fence(metrics):
    model.check(metrics(through_a_mapping), "x86")
    assert fixes(metrics(through_a_mapping)) == [
        ("mmap_dict.py", 37, "pf.rmb()"),
        ("mmap_dict.py", 118, "pf.wmb()"),
    ]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_no_fence_helps_prometheus_where_it_reads_length_and_data_in_one_copy(metrics):
    with pytest.raises(model.Violation, match="No fence can fix this"):
        model.check(metrics(mmap_dict.MmapedDict.read_all_values_from_file))


def updates(**options):
    def scenario():
        ours = UltraDict(name="settings", **options)

        def writer():
            ours["key"] = "value" * 9

        def reader():
            assert UltraDict(name="settings").get("key") in (None, "value" * 9)

        return writer, reader

    return scenario


def test_ultradict_streams_an_update_without_a_fence():
    model.check(updates(), "x86")
    assert fixes(updates()) == [
        ("UltraDict.py", 751, "pf.wmb()"),
        ("UltraDict.py", 772, "pf.rmb()"),
    ]


def test_ultradict_announces_a_full_dump_without_a_fence():
    model.check(updates(buffer_size=32), "x86")
    with pytest.raises(model.Violation, match="STALE"):
        model.check(updates(buffer_size=32), fixes=False)
