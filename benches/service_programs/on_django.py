import time

import shop
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, HttpResponse
from django.template import Context, Engine
from django.urls import path

app = get_wsgi_application()
page = Engine().from_string(shop.PAGE)


def orders(_: HttpRequest, customer: int) -> HttpResponse:
    found = shop.orders(customer)
    time.sleep(shop.WAIT_S)
    return HttpResponse(page.render(Context({"orders": found})))


urlpatterns = [path("orders/<int:customer>", orders)]
