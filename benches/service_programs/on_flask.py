import time

import shop
from flask import Flask, render_template

app = Flask(__name__)
page = app.jinja_env.from_string(shop.PAGE)


@app.get("/orders/<int:customer>")
def orders(customer: int) -> str:
    found = shop.orders(customer)
    time.sleep(shop.WAIT_S)
    text: str = render_template(page, orders=found)
    return text
