from pathlib import Path

from django.http import HttpRequest, HttpResponse
from django.template import Context, Engine
from django.urls import path
from django_app import Order, app, urlpatterns
from plant import PLANTED

__all__ = ["app"]
page = Engine(dirs=[str(Path(__file__).parent / "templates")]).get_template("invoices.html")


def invoices(request: HttpRequest) -> HttpResponse:
    orders = Order.objects.all() if PLANTED else Order.objects.select_related("earlier")
    return HttpResponse(page.render(Context({"orders": orders})))


urlpatterns[:] = [path("", invoices)]
