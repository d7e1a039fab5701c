"""The jobs that several features ask for, one to a module."""
