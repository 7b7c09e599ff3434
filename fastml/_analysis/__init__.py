"""The bias-variance decomposition.

A *study* trains an estimator on many training sets, one in each *round*, and compares what the
rounds predict at the test *points*. It may do so for several *settings*: copies of the estimator
that differ in one parameter.

- `bias_variance`, `mlxtend_style`: the public interfaces.
- `experiment`: carries out a study for `BiasVariance`, by way of the modules below.
- `data`: the checked data of a study. `resampling` and `simulation` draw its training sets.
- `settings`: makes the estimator's copies.
- `predictors`: predicts a round by refitting. `neighbors` and `boosting` give the same predictions
  faster, and `shortcuts` chooses among them.
- `engine`: runs the rounds in parallel.
- `totals`: adds the predictions up, into a `decomposition`. `standard_errors` says how sure it is.
- `noise`: bounds the noise from one data set.
- `summary`: puts the result into a table and into words.
"""
