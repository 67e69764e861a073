"""The standalone verifier. It needs no store, no key directory and no network."""
