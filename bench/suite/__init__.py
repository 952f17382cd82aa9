"""The parts of all.py."""
