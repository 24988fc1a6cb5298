"""The Python API. See docs/python.md."""
