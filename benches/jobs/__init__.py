"""The jobs of compare.py, and their peers.

A peer imports its library inside its own process, so that no two sets of worker threads ever meet.
"""
