import requests
from plant import PLANTED, PORT, work

for _ in range(40 if PLANTED else 1):
    requests.get(f"http://127.0.0.1:{PORT}/50", timeout=10)  # cause
work(500)
