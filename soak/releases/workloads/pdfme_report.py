"""Lays out a report with a table, as a PDF."""

import io

from pdfme import build_pdf

rows = [[f"Invoice {number}", "Paid in full, by bank transfer", f"{number * 3}.50"] for number in range(1300)]
content = ["The invoices of this quarter.", {"table": rows, "widths": [1, 2, 1]}]
output = io.BytesIO()
build_pdf({"style": {"s": 10}, "sections": [{"content": content}]}, output)
print(output.tell() > 0)
