"""The scan, which passes every query over every row, in whatever coding the rows are packed.

- `packing`: codes rows, and lays them out in panels.
- `accumulation`, `tile`: the microkernel, which lists the pairs that get past the screen.
- `shortlist`: holds those until they are worth confirming.
- `sweep`: the kernel that takes blocks of queries over slabs of panels.
- `searcher`: what every coding extends. It shares that work out, and paces it.
"""
