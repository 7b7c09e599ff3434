"""Turns a table of text, categories and dates into the numbers that trees split on.

There are two stages. The first looks at no targets, and gives one number for each cell: a date's
seconds, or the *code* of a category's level. The second turns each such column into one or more
*features*, which the trees read.

- `reading`: takes the columns out of pandas, polars, Arrow and NumPy tables.
- `dates`: dates and durations as seconds, and the parts of the calendar.
- `statistics`: the features of a category, which are cross-fitted statistics of the target.
- `columns`: what is learned about each kind of column.
- `encoder`: both stages, for a whole table.
- `estimator`: how an estimator uses the encoder.
"""
