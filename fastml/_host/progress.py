"""A progress bar that has no side effects on the user's process."""

import threading

from tqdm import tqdm


class Progress(tqdm):
    """A tqdm bar that starts no thread, and does not touch multiprocessing."""

    monitor_interval = 0  # tqdm's monitor thread would outlive the bar


# tqdm's own lock comes from multiprocessing, and making it would fix the start method for good.
Progress.set_lock(threading.RLock())
