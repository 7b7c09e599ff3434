"""Small tools for sharing a machine and a process: safe writes, progress bars, optional imports."""
