"""Errors for records and files that violate their format."""

from ledger.errors import Code, MemsealError


class FormatError(MemsealError):
    """A record or a file that breaks a rule of its format."""

    code: Code = "invalid_file"


class RuleError(FormatError):
    """Something that can be read, but breaks a rule of the format."""


class LimitError(FormatError):
    """Input that is larger, or nested deeper, than memseal accepts."""

    code: Code = "limit_exceeded"
