"""Agent frameworks' memory on keyed values. Each module needs the extra of its name."""
