"""The keys, the log, and the index that follows it. docs/threat-model.md lists the files that must be trusted."""
