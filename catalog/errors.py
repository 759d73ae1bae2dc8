"""The exceptions that are meant for people."""


class SfgError(Exception):
    """Something that a person can put right. The message names the cause and the fix."""


class NotFoundError(SfgError):
    """What was asked for by name is not there."""
