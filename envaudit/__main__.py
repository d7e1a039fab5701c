"""`python -m envaudit`."""

from envaudit.cli.main import main

main()
