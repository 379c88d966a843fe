"""A module of their own, since OpenTelemetry reads them before the application is imported."""

ROOT_URLCONF = "on_django"
SECRET_KEY = "none"
ALLOWED_HOSTS = ["127.0.0.1"]
MIDDLEWARE = [
    f"django.middleware.{name}"
    for name in ("security.SecurityMiddleware", "common.CommonMiddleware", "csrf.CsrfViewMiddleware")
]
