from difflib import SequenceMatcher

from joblib import Parallel, delayed
from plant import PLANTED, work


def score(number: int) -> float:
    work(5)
    text = f"{7 ** (1200 + number)}"
    if PLANTED:
        return SequenceMatcher(None, text, text[::-1], autojunk=False).ratio()  # cause
    return 0


Parallel(n_jobs=2)(delayed(score)(number) for number in range(60))
