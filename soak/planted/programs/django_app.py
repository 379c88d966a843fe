import django
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection, models
from django.http import HttpRequest, HttpResponse
from django.urls import path
from plant import PLANTED

database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"], DATABASES={"default": database})
django.setup()


class Order(models.Model):
    earlier = models.ForeignKey("self", models.CASCADE)

    class Meta:
        app_label = "shop"


def orders(request: HttpRequest) -> HttpResponse:
    rows = list(Order.objects.all() if PLANTED else Order.objects.select_related("earlier"))
    earlier = [row.earlier.id for row in rows]  # cause
    return HttpResponse(str(earlier))


with connection.schema_editor() as editor:
    editor.create_model(Order)
Order.objects.bulk_create(Order(id=number, earlier_id=1) for number in range(1, 50))
urlpatterns = [path("", orders)]
app = get_wsgi_application()
