"""Readers for files that are not signed bundles. Each one streams drafts, and none touches a store."""
