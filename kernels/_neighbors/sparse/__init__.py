"""Searches sparse rows.

- `distance` computes their exact distance, which has the same bits as that of their dense form.
- `inverted` is the searcher, which screens the rows through an inverted index.
"""
