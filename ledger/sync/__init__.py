"""Other machines and people. Each writes its own log and holds verified copies of the others, so nothing is merged.

An acknowledged memory goes only by `forget`, or by a removal that a person asked for. `round` has the order of the
steps. `pull` and `push` move one log; `own_keys` and `branches` keep what a restored or cloned machine wrote.
`membership/` has the protocol's rules, `replication/` imports one bundle, and `teams/` has a person's commands.
"""
