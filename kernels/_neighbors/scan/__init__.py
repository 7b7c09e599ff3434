"""The scan, which passes every query over every row, in whatever coding the rows are packed.

- `frame`: moves a row to where float32 serves it well.
- `packing`: codes rows, and lays them out in panels.
- `terms`, `tile`: the microkernel, which lists the pairs that get past the screen.
- `shortlist`: holds those until they are worth confirming.
- `sweep`: the kernel that takes blocks of queries over slabs of panels.
- `run`: shares that work out, paces it and gives it up if it goes badly.
- `far`: answers the queries that lie beyond the frame.
- `base`: the screen that every coding extends.
"""
