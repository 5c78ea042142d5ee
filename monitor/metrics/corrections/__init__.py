"""Corrections for outcomes that arrive late, or that exist only for a sample of the predictions.

A pair is a prediction together with its outcome, and a cell is one entry of the confusion matrix.
A slice is either all predictions or those with one value of a segment, such as one country.

- Delay. `delay_curves` learns what share of each cell's outcomes has arrived at each age, and
  `arrived` applies those curves to the ages of a version's predictions. `delay_scaling` scales the
  counts up by the inverse of that share. `delay` is the entry point.
- Sampling. `sampling` scales each predicted class's pairs up to its predictions. `review_strata`
  finds the groups within a class that are reviewed at different rates.
- Where the data cannot say what is missing, `readings` builds the stats as they would be in each
  possible case, so that a figure on which the cases disagree can be withheld.
"""
