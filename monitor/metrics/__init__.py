"""Metrics as pure functions of counts. An undefined figure is NaN here, and never zero.

Some words are used throughout:

- A pair is a prediction together with its outcome, the actual class.
- A slice is either all predictions or those with one value of a segment, such as one country.
  Arrays have a row for each slice.
- A cell is one combination of slice, actual class, predicted class and score bin.
- The margins of a class are its TP, FP, FN and TN against all other classes.
- A doubt is evidence that the counts are biased. Its readings are the stats as they would be under
  each explanation, and a figure on which they disagree is withheld.
"""
