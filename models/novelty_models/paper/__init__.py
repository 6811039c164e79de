"""Aghazadeh, Sullivan and Carlsson's multi-view segmentation. Needs no download."""
