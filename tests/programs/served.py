"""Calls WSGI and ASGI applications as a server would, with the standard library alone."""

import io


def call_wsgi(application, path, method="GET"):
    environ = {"REQUEST_METHOD": method, "PATH_INFO": path, "QUERY_STRING": "token=PRIVATE"}
    environ |= {"SERVER_NAME": "testserver", "SERVER_PORT": "80", "SERVER_PROTOCOL": "HTTP/1.1"}
    environ |= {"wsgi.input": io.BytesIO(), "wsgi.url_scheme": "http", "HTTP_COOKIE": "PRIVATE"}
    return b"".join(application(environ, lambda status, headers: None))


async def call_asgi(application, path, kind="http"):
    async def ignore(message=None):
        pass

    scope = {"type": kind, "path": path, "query_string": b"token=PRIVATE", "headers": []}
    await application(scope | ({"method": "GET"} if kind == "http" else {}), ignore, ignore)
