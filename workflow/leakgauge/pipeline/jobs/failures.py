"""A failure that a user can cure ends the process with one line, and no traceback."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from leakgauge.core import LeakgaugeError

MESSAGE_PREFIX = "leakgauge: "


@contextmanager
def one_line_errors(subject: str = "") -> Iterator[None]:
    prefix = MESSAGE_PREFIX + (subject and f"{subject}: ")
    try:
        yield
    except LeakgaugeError as error:
        sys.exit(f"{prefix}{error}")
    except UnicodeEncodeError:
        sys.exit(f"{prefix}this locale cannot write a name that is not ASCII. Set PYTHONUTF8=1.")
    except MemoryError:
        sys.exit(f"{prefix}out of memory. Use fewer records, or run fewer jobs at once.")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            sys.exit(
                f"{prefix}the disk is full. Free some space (try `leakgauge clean`) and rerun."
            )
        sys.exit(f"{prefix}{error}. Check the path and its permissions, and run again.")
