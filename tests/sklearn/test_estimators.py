# SPDX-License-Identifier: MIT
"""scikit-learn's estimators give on our tensors what they give on NumPy's arrays."""

import numpy as np
import pytest
import sklearn
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifierCV, RidgeCV
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import MinMaxScaler, Normalizer, PolynomialFeatures, StandardScaler

import libtensor as lt

ESTIMATORS = [
    PCA(3, svd_solver="full"),
    PCA(0.9, svd_solver="covariance_eigh", whiten=True),
    PCA(3, svd_solver="randomized", power_iteration_normalizer="QR", random_state=0),
    *(Ridge(solver="svd"), RidgeCV(), RidgeClassifierCV(), LogisticRegression()),
    *(LinearDiscriminantAnalysis(), GaussianNB(), Nystroem(n_components=20, random_state=0)),
    *(MinMaxScaler(), Normalizer(), PolynomialFeatures(), StandardScaler()),
    *(
        GaussianMixture(2, covariance_type=kind, init_params="random_from_data", random_state=0)
        for kind in ("full", "tied", "diag", "spherical")
    ),
]
METHODS = "predict", "predict_proba", "decision_function", "score_samples", "transform"


def results_of(estimator, x, y):
    fitted = sklearn.clone(estimator).fit(x, y)
    return [getattr(fitted, name)(x) for name in METHODS if hasattr(fitted, name)]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-6), ("float32", 2e-3)])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_an_estimator(estimator, dtype, tolerance):
    x, y = make_classification(200, 8, n_redundant=0, random_state=0)
    x = x.astype(dtype)
    with sklearn.config_context(array_api_dispatch=True):
        actual = results_of(estimator, lt.asarray(x), lt.asarray(y))
    assert actual and all(isinstance(result, lt.Tensor) for result in actual)
    for pair in zip(actual, results_of(estimator, x, y), strict=True):
        np.testing.assert_allclose(*pair, rtol=tolerance, atol=tolerance)
