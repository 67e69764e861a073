"""Proven time: asks timestamp authorities and witnesses for stamps, and finds the window around a record."""
