import psutil

from daskboot.execution import memory


def test_dask_still_tells_the_memory_limit_of_this_process():
    assert psutil.Process().memory_info().rss < memory.system_limit() <= psutil.virtual_memory().total
