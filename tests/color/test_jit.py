import errno
from importlib import import_module, reload
from pathlib import Path

import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

from uie_cli.color import jit
from uie_cli.color.jit import jit_cached


@pytest.mark.slow
def test_jit_cached_recompiles_when_code_hash_changes(monkeypatch):
    Path("kernel.py").write_text("def kernel(x):\n    x[0] = NUMBER\n")
    monkeypatch.syspath_prepend(".")
    for number in 1, 2:
        module, x = reload(import_module("kernel")), np.zeros(1)
        module.NUMBER = number
        monkeypatch.setattr(jit, "compute_code_hash", lambda *packages, n=number: str(n))
        jit_cached(module.kernel)(x)
        assert x[0] == number
    assert len(list(Path("__pycache__").glob("*.nbi"))) == 2


@pytest.mark.slow
@pytest.mark.parametrize("failing_method", ["_open_for_write", "_load_index"])
def test_jit_cached_compiles_when_cache_io_fails(monkeypatch, failing_method):
    failures = []

    def raise_disk_full(*arguments):
        failures.append(arguments)
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("increment.py").write_text("def increment(x):\n    x[0] += 1\n")
    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr(IndexDataCacheFile, failing_method, raise_disk_full)
    x = np.zeros(1)

    jit_cached(reload(import_module("increment")).increment)(x)

    assert x[0] == 1
    assert failures
