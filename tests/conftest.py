import os

from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("quick")
os.environ.setdefault("ENVAUDIT_BASE", "local")  # no test pulls an image
