"""A Django site with middleware, the ORM, templates and the admin. Run it once to make its database."""

import django
from django.conf import settings
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.db.models import Count
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template import engines
from django.urls import path

PROCESSORS = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]
settings.configure(
    SECRET_KEY="bench",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    STATIC_URL="/static/",
    INSTALLED_APPS=[
        f"django.contrib.{app}" for app in ("admin", "auth", "contenttypes", "sessions", "messages")
    ],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.sqlite"}},
    MIDDLEWARE=[
        "django.middleware.security.SecurityMiddleware",
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {"context_processors": PROCESSORS},
        }
    ],
)
django.setup()

# These need the settings.
from django.contrib import admin  # noqa: E402
from django.contrib.auth.models import Group, User  # noqa: E402

PAGE = engines["django"].from_string(
    "{% for user in users %}<li>{{ user.username|title }} {{ user.date_joined|date }}"
    "{% for group in user.groups.all %} {{ group.name }}{% endfor %}</li>{% endfor %}"
)


def users(request: HttpRequest) -> HttpResponse:
    return HttpResponse(PAGE.render({"users": User.objects.order_by("-id")[:10]}, request))


def user(request: HttpRequest, number: int) -> HttpResponse:
    found = User.objects.get(pk=number)
    return JsonResponse({"name": found.username, "rights": sorted(found.get_all_permissions())})


def groups(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"groups": list(Group.objects.annotate(size=Count("user")).values("name", "size"))})


urlpatterns = [
    path("users", users),
    path("user/<int:number>", user),
    path("groups", groups),
    path("admin/", admin.site.urls),
]
app = get_wsgi_application()

if __name__ == "__main__":
    call_command("migrate", verbosity=0)
    teams = [Group.objects.create(name=f"team {number}") for number in range(5)]
    for number in range(50):
        User.objects.create(username=f"user{number}").groups.set(teams[: number % 4])
