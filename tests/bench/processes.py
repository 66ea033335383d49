"""What a process and all its descendants use, from Linux's /proc."""

import os
import time
from pathlib import Path


def tree(pid):
    listed = (path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(found for children in listed for child in children for found in tree(int(child)))]


def cpu_s(pid):
    """From each process's own CPU clock, which is finer than the ticks in /proc."""
    return sum(time.clock_gettime((~one << 3) | 2) for one in tree(pid))


def memory_mb(pid):
    """Resident, so that pages which two of them share count twice."""
    pages = sum(int(Path(f"/proc/{one}/statm").read_text().split()[1]) for one in tree(pid))
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20
