from pathlib import Path

from jinja2 import Environment, FileSystemLoader
from plant import PLANTED, work

template = Environment(loader=FileSystemLoader(Path(__file__).parent / "templates")).get_template(
    "orders.html"
)
template.render(orders=[{"id": number, "total": number * 7 % 1000} for number in range(1000)], ranked=PLANTED)
work(400)
