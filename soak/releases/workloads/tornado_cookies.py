"""Reads a shopping basket that is kept in a cookie, as quoted JSON."""

import json
import sys

from tornado.httputil import HTTPHeaders, HTTPServerRequest

items = int(sys.argv[1]) if len(sys.argv) > 1 else 3200
basket = json.dumps(" ".join(f'"item{number}"' for number in range(items)))
for _ in range(10):
    request = HTTPServerRequest("GET", "/basket", headers=HTTPHeaders({"Cookie": f"basket={basket}"}))
    print(len(request.cookies["basket"].value))
