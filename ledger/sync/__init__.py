"""Sync a store with a remote: pull the trusted signers' logs, then push its own."""
