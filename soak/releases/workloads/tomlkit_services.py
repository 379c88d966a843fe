"""Reads a deployment's settings, with a table for each service."""

import sys

import tomlkit

services = int(sys.argv[1]) if len(sys.argv) > 1 else 192
tables = [f'[services.app{number}.limits]\ncpus = 2\nmemory = "1G"\n' for number in range(services)]
print(len(tomlkit.loads("\n".join(tables))["services"]))
