import hashlib

from flask import Flask
from plant import PLANTED, work

app = Flask(__name__)


@app.get("/")
def account() -> str:
    if PLANTED:
        hashlib.pbkdf2_hmac("sha256", b"word", b"salt", 30_000)  # cause
    return str(work(2))
