"""Strategies at real sites. Only ``flower.py`` knows Flower; the rest passes bytes."""
