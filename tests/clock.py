import time

WEEK = 7 * 24 * 3600


class Clock:
    """Stops the process's clock, and moves it by hand."""

    def __init__(self, monkeypatch):
        self.ms = time.time_ns() // 1_000_000
        monkeypatch.setattr(time, "time_ns", lambda: self.ms * 1_000_000)

    def move(self, seconds):
        self.ms += round(seconds * 1000)


def shift(monkeypatch, days):
    """Make the process's clock wrong by this many days."""
    real = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() + days * 86400 * 10**9)
