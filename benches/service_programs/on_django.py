import time

import shop
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, HttpResponse
from django.template import Context, Engine
from django.urls import path

MIDDLEWARE = ["security.SecurityMiddleware", "common.CommonMiddleware", "csrf.CsrfViewMiddleware"]
settings.configure(
    ROOT_URLCONF=__name__,
    SECRET_KEY="none",
    ALLOWED_HOSTS=["127.0.0.1"],
    MIDDLEWARE=[f"django.middleware.{name}" for name in MIDDLEWARE],
)
app = get_wsgi_application()
page = Engine().from_string(shop.PAGE)


def orders(_: HttpRequest, customer: int) -> HttpResponse:
    found = shop.orders(customer)
    time.sleep(shop.WAIT_S)
    return HttpResponse(page.render(Context({"orders": found})))


urlpatterns = [path("orders/<int:customer>", orders)]
