"""Scores each stage against labelled data."""
