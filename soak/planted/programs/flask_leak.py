from flask import Flask
from plant import PLANTED, work

app = Flask(__name__)
pages: list[bytes] = []


@app.get("/")
def page() -> str:
    body = b"row\n" * 50_000  # cause
    if PLANTED:
        pages.append(body)
    return str(work(20))
