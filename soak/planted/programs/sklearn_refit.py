import numpy as np
from plant import PLANTED, work
from sklearn.tree import DecisionTreeClassifier

features = np.random.default_rng(0).random((4000, 20))
labels = np.arange(4000) % 2
model = DecisionTreeClassifier(max_depth=12).fit(features, labels)
for batch in np.split(features, 40):
    if PLANTED:
        model.fit(features, labels)  # cause
    model.predict(batch)
work(400)
