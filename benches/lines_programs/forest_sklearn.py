"""A forest on joblib's threads, and clusters on OpenMP's."""

import numpy as np
from clock import timed
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier

points = np.random.default_rng(1).normal(size=(20_000, 20))
labels = points[:, 0] * points[:, 1] > 0
with timed("change"):
    RandomForestClassifier(40, n_jobs=2, random_state=1).fit(points, labels)  # change
with timed("second"):
    KMeans(40, n_init=4, random_state=1).fit(points)  # second
