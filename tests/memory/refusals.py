from contextlib import contextmanager

import pytest

from ledger import MemsealError


@contextmanager
def refused(code="invalid_input"):
    """Expect the block to fail with this code."""
    with pytest.raises(MemsealError) as raised:
        yield raised
    assert raised.value.code == code, raised.value
