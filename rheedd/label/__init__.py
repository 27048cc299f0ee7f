"""`rheedd label` makes training labels from the videos themselves. Labels made elsewhere are checked here."""
