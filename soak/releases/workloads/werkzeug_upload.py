"""Receives a disk image that starts with a line break and has no other."""

import io
import sys

from werkzeug.wrappers import Request

megabytes = int(sys.argv[1]) if len(sys.argv) > 1 else 16
head = b'--edge\r\nContent-Disposition: form-data; name="image"; filename="disk.img"\r\n\r\n'
body = head + b"\r" + bytes(megabytes << 20) + b"\r\n--edge--\r\n"
environment = {
    "REQUEST_METHOD": "POST",
    "CONTENT_TYPE": "multipart/form-data; boundary=edge",
    "CONTENT_LENGTH": str(len(body)),
    "wsgi.input": io.BytesIO(body),
}
with Request(environment) as request:
    print(len(request.files["image"].read()))
