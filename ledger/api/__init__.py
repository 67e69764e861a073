"""The public API, and the front ends' one door.

`ledger.py` declares it. The other modules join layers that may not import each other, such as audit and sync.
"""

from ledger.api.ledger import Ledger, ledger_for
from ledger.memory.caller import Caller
from ledger.memory.spaces import Spaces

__all__ = ["Caller", "Ledger", "Spaces", "ledger_for"]
