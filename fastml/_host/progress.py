"""Progress bars that leave the host process as they found it."""

import threading

from tqdm import tqdm


class Progress(tqdm):
    """A tqdm bar with no monitor thread, and no lock that fixes multiprocessing's start method."""

    monitor_interval = 0


Progress.set_lock(threading.RLock())
