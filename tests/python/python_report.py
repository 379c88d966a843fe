"""Reads JSON reports."""


def cpu(report, function, field="total_cpu_s"):
    return sum(row[field] for row in report["functions"] if row["name"] == function)


def note(notes, code):
    [message] = [entry["message"] for entry in notes if entry["code"] == code]
    return message
