"""The classifiers and reductions of the diffuse lung disease paper, with its settings."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from preread_inference.decision import Floats
from preread_training.figures import Array
from preread_training.fitting import OPTIMISERS
from preread_training.losses import lasso
from preread_training.networks import HIDDEN_UNITS, feedforward

_PENALTY = 1e-5
_BATCH_SIZE = 256
_SHALLOW_UNITS = {"all": 8, "PCA": 8, "LDA": 11, "forward": 15, "backward": 12, "both ways": 9}


class Stepwise:
    """Adds or drops one feature at a time while the BIC of a linear discriminant model falls."""

    def __init__(self, *, add: bool, drop: bool) -> None:
        self._add, self._drop = add, drop
        self.chosen: list[int] = []

    def fit(self, features: Floats, labels: Array) -> Self:
        count, width = features.shape
        classes, indices = np.unique(labels, return_inverse=True)
        means = np.array([features[labels == label].mean(axis=0) for label in classes])
        # Some features are linear in others. The ridge keeps their determinants from being noise.
        total, within = (
            np.cov(each.T) + 1e-4 * np.eye(width) for each in (features, features - means[indices])
        )

        def bic(subset: frozenset[int]) -> float:
            """From Wilks' lambda. Each feature costs one mean for every further class."""
            block = np.ix_(sorted(subset), sorted(subset))
            log_lambda = np.linalg.slogdet(within[block])[1] - np.linalg.slogdet(total[block])[1]
            return float(count * log_lambda + len(subset) * (len(classes) - 1) * np.log(count))

        chosen = frozenset(() if self._add else range(width))
        while True:
            steps = [
                chosen ^ {each} for each in range(width) if (self._drop if each in chosen else self._add)
            ]
            best = min(filter(None, steps), key=bic, default=chosen)
            if chosen and bic(best) >= bic(chosen):
                self.chosen = sorted(chosen)
                return self
            chosen = best

    def transform(self, features: Floats) -> Floats:
        return features[:, self.chosen]


class ClassMixtures:
    """One Gaussian mixture for each class, its components and covariance chosen by BIC."""

    def fit(self, features: Floats, labels: Array) -> Self:
        self._classes, counts = np.unique(labels, return_counts=True)
        self._priors = np.log(counts / counts.sum())
        self._mixtures = []
        for label in self._classes:
            own = np.resize(features[labels == label], (max(3, np.sum(labels == label)), features.shape[1]))
            candidates = (
                GaussianMixture(components, covariance_type=kind, reg_covar=1e-3, random_state=0).fit(own)
                for components in (1, 2, 3)
                for kind in ("diag", "full")
            )
            self._mixtures.append(min(candidates, key=lambda mixture: mixture.bic(own)))
        return self

    def predict(self, features: Floats) -> Array:
        scores = np.array([mixture.score_samples(features) for mixture in self._mixtures]).T
        return np.asarray(self._classes[(scores + self._priors).argmax(axis=1)])


class DeepNetwork:
    """Three layers of 230 tanh units, AdaDelta, and both ridge and lasso penalties."""

    def __init__(self, epochs: int) -> None:
        self._epochs = epochs

    def fit(self, features: Floats, labels: Array) -> Self:
        torch.manual_seed(0)
        inputs, targets = torch.tensor(features).float(), torch.tensor(labels)
        last = torch.nn.Linear(HIDDEN_UNITS, int(labels.max()) + 1)
        self._network = feedforward(inputs.shape[1]).append(last)
        optimiser = OPTIMISERS["adadelta_slow"](self._network.parameters(), 1.0, weight_decay=_PENALTY)
        for _ in range(self._epochs):
            for batch in torch.randperm(len(inputs)).chunk(-(-len(inputs) // _BATCH_SIZE)):
                loss = torch.nn.functional.cross_entropy(self._network(inputs[batch]), targets[batch])
                optimiser.zero_grad()
                torch.autograd.backward(loss + _PENALTY * lasso(self._network))
                optimiser.step()
        return self

    @torch.no_grad()
    def predict(self, features: Floats) -> Array:
        return np.asarray(self._network(torch.tensor(features).float()).argmax(1))


REDUCTIONS: dict[str, Callable[[], Any]] = {
    "all": FunctionTransformer,
    "PCA": partial(PCA, 0.99),
    "LDA": LinearDiscriminantAnalysis,
    "forward": partial(Stepwise, add=True, drop=False),
    "backward": partial(Stepwise, add=False, drop=True),
    "both ways": partial(Stepwise, add=True, drop=True),
}


def classifiers(reduction: str, epochs: int) -> dict[str, Any]:
    return {
        "kNN": KNeighborsClassifier(5),
        "SVM": SVC(kernel="poly", degree=2, coef0=1, C=1),
        "Logistic regression": LogisticRegression(
            l1_ratio=0.7, solver="saga", tol=1e-3, max_iter=200, random_state=0
        ),
        "GMM": ClassMixtures(),
        "Shallow network": MLPClassifier(
            (_SHALLOW_UNITS[reduction],), "logistic", solver="lbfgs", alpha=_PENALTY, random_state=0
        ),
        "Deep network": DeepNetwork(epochs),
    }
