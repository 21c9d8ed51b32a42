"""Recognition rates on iris, after Jang, Data Clustering and Pattern Recognition, section 6-2.

The data is R. A. Fisher's, as scikit-learn ships it. This writes two figures to the current folder.
"""

from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier

import dvalid as dv

iris = dv.Dataset(*load_iris(return_X_y=True, as_frame=True))
quadratic = QuadraticDiscriminantAnalysis()
schemes = {
    "inside test": dv.Resubstitution(),
    "outside test": dv.Holdout(0.5),
    "two-way outside test": dv.KFold(2, order="interleaved"),
    "5-fold": dv.KFold(5, order="interleaved"),
    "10-fold": dv.KFold(10, order="interleaved"),
    "leave-one-out": dv.LeaveOneOut(),
}
results = {
    name: dv.cross_validate(quadratic, iris, cv=cv, metrics="accuracy", train_score=True)
    for name, cv in schemes.items()
}
for name, result in results.items():
    print(f"{name}: training {result.train_score.item():.2%}, validating {result.score.item():.2%}")
dv.plot(results["10-fold"], "folds").figure.savefig("iris_folds.png")

nearest = dv.cross_validate(KNeighborsClassifier(1), iris, cv=dv.LeaveOneOut(), predictions=True)
missed = nearest.row[nearest.prediction[0] != nearest.observed]
print(f"1-NN misses {len(missed)} rows: {missed.to_numpy().tolist()}")
dv.plot(nearest, "misclassified", data=iris).figure.savefig("iris_missed.png")
