"""The public API, and the front ends' one door.

`ledger.py` declares it. The other modules join layers that may not import each other, such as audit and sync.
"""

from ledger.api.ledger import Ledger, ledger_for
from ledger.memory.caller import Caller
from ledger.memory.keyed import Item as KeyedItem
from ledger.memory.keyed_drafts import NewItem
from ledger.memory.spaces import Spaces

__all__ = ["Caller", "KeyedItem", "Ledger", "NewItem", "Spaces", "ledger_for"]
