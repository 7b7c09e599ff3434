"""The scan, which screens every row for every query, on cheap codes of the rows.

It is laid out like a matrix multiplication in BLAS, but it never writes the matrix of results.
From the outside in:

- `searcher` has `Scan`, which every coding extends. It divides the work and launches `sweep`.
- `sweep` is the parallel kernel. It takes blocks of queries over cache-sized slabs of rows.
- `tile` is the microkernel. It compares six queries with one panel of rows, and lists the *hits*:
  the pairs that the screen cannot rule out.
- `accumulation` says what one feature adds to the tile's totals.
- `shortlist` holds the hits until it is worth computing their exact distances.
- `packing` encodes rows and lays them out in panels. It states what every coding must promise.
"""
