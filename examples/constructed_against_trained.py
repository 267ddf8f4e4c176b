"""Should this classifier be constructed or trained? Try both, with a torch module of your own."""

from sklearn.datasets import load_wine
from torch import nn

import constructor

X, y = load_wine(return_X_y=True, as_frame=True)
mine = nn.Sequential(nn.Linear(X.shape[1], 16), nn.Tanh(), nn.Linear(16, 3))

comparison = constructor.compare(X, y, methods=["compact"], hidden=[], modules={"mine": mine})
print(comparison, "", *comparison.notes, "", sep="\n")

# Test accuracy counts for nothing here unless every known case is certain to come out right.
proved = [result for result in comparison.results if result.proved]
best = max(proved, key=lambda result: result.test_accuracy)
print(f"The most accurate network with a proof: {best.name}, {best.test_accuracy:.1%}.")
print(f"Its first seed is {best.runs[0].certificate}.")
