"""The one error that users are meant to read."""


class C2CError(Exception):
    """One line that names the cause and the way out. The command line prints it with no traceback."""
