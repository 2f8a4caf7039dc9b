"""The error that users are meant to read."""


class MathforgeError(Exception):
    """Its message names the cause and, where there is one, the fix. Commands print it without a traceback."""
