"""Turns results into what a grower reads: text, CSV files and drawn reports."""
