"""Videos, stills, cameras and pushed frames become timed, cropped pictures."""
