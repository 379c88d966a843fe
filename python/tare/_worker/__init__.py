"""The worker, which calls a side's callable as tare asks. `protocol` says what can be asked.

The command unpacks this package, without `forks` and `in_process`, for interpreters that lack tare. So it
imports nothing from the rest of tare. Every round starts it afresh, so what only the checks need is imported
late.
"""
