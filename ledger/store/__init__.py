"""The untrusted `ledger.db`: appends, verified reads and repair."""
