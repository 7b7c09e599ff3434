"""What is exact: the rows as they are stored, and the one definition of their distance.

- `rows`: reads rows of any stored dtype.
- `distance`: the definition. Every distance that fastml returns comes from here.
- `ties`: finds equal rows, and says how much nearer the next distance must be.
- `direct`, `pairwise`: a search, and a matrix, with a distance for every pair.
"""
