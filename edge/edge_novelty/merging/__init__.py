"""Joins memories. Every choice is a maximum or a union over uids, so neither order nor repetition matters."""
