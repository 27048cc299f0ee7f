"""Trains and evaluates models. No other package may import torch."""
