"""Findings for people: a live page and a self-contained report."""
