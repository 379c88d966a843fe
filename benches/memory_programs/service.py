"""A Flask service with a leak in one of its handlers, for gunicorn."""

import json

from flask import Flask, request

app = Flask(__name__)
searches: list[str] = []


@app.route("/report")
def report() -> dict[str, object]:
    return {"rows": [{"id": number, "name": f"item {number}"} for number in range(200)]}


@app.route("/search")
def search() -> dict[str, object]:
    hits = [f"{request.args['q']} {number}" for number in range(300)]
    searches.append(json.dumps(hits))  # leak
    return {"hits": hits[:10]}
