"""The benchmark: `python -m tests.bench --locomo FOLDER`. docs/dev/benchmark.md has its method and figures."""
