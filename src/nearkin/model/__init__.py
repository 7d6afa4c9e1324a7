"""From a raw table to a tuned model and its explained predictions.

`training` and `target` decide what each part of the user's table is. The result is `rows`: plain arrays,
from which `learn/` chooses coordinates, k and a kernel. `table_predictor` searches and votes in those
coordinates, and `decisions` turns the vote into a class. `validation` repeats all that on the folds that
`splits` deals, for an honest score and for the sets and intervals of `conformal`. `drift` compares new rows'
columns with training's. `table_model` ties these together, and `persistence` saves the result,
with its `saved_settings`.

`compound_columns` tries text and vectors, which `projecting/` turns into a few scores before tuning.
`explainer` gathers an `explanation`: its `reasons` come from `attribution`, and `among` limits who votes.

`structure` looks for dates and groups that the user has not named, `headline` says which validation leads,
and `uses` when each applies. `overlap` notices training rows among new ones, and `group_buckets` links
added rows to their groups.

Importing this package and predicting load neither scikit-learn nor SciPy's optimisers.
"""
