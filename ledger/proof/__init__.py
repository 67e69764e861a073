"""Trees, formats and the offline verifier. Nothing here knows of a store, and it needs only `cryptography`."""
