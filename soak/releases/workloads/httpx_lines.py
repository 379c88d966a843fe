"""Downloads a CSV export, and adds up a column."""

import sys

import httpx

rows = int(sys.argv[1]) if len(sys.argv) > 1 else 96_000
export = "".join(f"{number},{number % 97},shipped\n" for number in range(rows))
transport = httpx.MockTransport(lambda request: httpx.Response(200, text=export))
with httpx.Client(transport=transport) as client:
    response = client.get("http://shop.invalid/orders.csv")
    print(sum(int(line.split(",")[1]) for line in response.iter_lines()))
