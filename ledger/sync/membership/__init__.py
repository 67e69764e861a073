"""Who belongs to an encrypted space. docs/membership.md specifies the protocol."""
