"""Out-of-bag error against the number of trees, as MATLAB's TreeBagger and oobError give it.

The data is the Wisconsin breast cancer set (W. Wolberg, W. Street and O. Mangasarian), as
scikit-learn ships it. This writes two figures to the current folder.
"""

from sklearn.datasets import load_breast_cancer

import dvalid as dv

data = load_breast_cancer(return_X_y=True, as_frame=True)
forest = dv.fit(dv.ForestClassifier(100), data)

cube = dv.oob_error(forest, data, metrics=["error", "margin"])
print(dv.summary(cube))
dv.plot(cube).figure.savefig("oob_error.png")

# oobError(B, 'Mode', 'ensemble', 'Trees', 1:10, 'TreeWeights', 1:10)
few = dv.oob_error(forest, data, mode="ensemble", trees=range(10), tree_weights=range(1, 11))
print(f"Ten weighted trees: error {few.sel(metric='error').item():.4f}")

dv.plot(dv.oob_importance(forest, data)).figure.savefig("oob_importance.png")
