import sys

from distributed import system

from daskboot.execution import memory


def test_the_memory_limit_is_dasks_and_is_found_without_importing_distributed(monkeypatch):
    for name in [name for name in sys.modules if name.partition(".")[0] == "distributed"]:
        monkeypatch.delitem(sys.modules, name)
    assert memory.system_limit.__wrapped__() == system.memory_limit()
    assert "distributed" not in sys.modules
