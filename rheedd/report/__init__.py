"""Pictures for growers to look at."""
