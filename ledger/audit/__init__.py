"""Verify, stamp, repair, recover and migrate."""
