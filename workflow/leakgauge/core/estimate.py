"""How a trial ended."""

from enum import IntEnum


class Status(IntEnum):
    """Anything but OK stays out of the means. Tables hold the name in lower case."""

    OK = 0
    NOT_CONVERGED = 1
    ILL_CONDITIONED = 2
    SEPARATED = 3
    FIT_NOT_CONVERGED = 4
