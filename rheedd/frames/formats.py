"""The one list of the files that `analyze`, `label` and the daemon take, by the endings of their names."""

VIDEO_ENDINGS = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".f4v", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".nut", ".y4m"}
    | {".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".m2t"}
    | {".h264", ".264", ".avc", ".h265", ".265", ".hevc"}
)
GIF_ENDING = ".gif"
KSA_MOVIE_ENDING, KSA_STILL_ENDING = ".imm", ".img"
HDF5_ENDINGS = frozenset({".h5", ".hdf5", ".hdf", ".nxs"})
TIFF_ENDINGS = frozenset({".tif", ".tiff", ".btf"})
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
NPY_ENDING = ".npy"

# Such a file is a recording, whatever it holds.
RECORDING_ENDINGS = VIDEO_ENDINGS | HDF5_ENDINGS | {GIF_ENDING, KSA_MOVIE_ENDING}
# Only its header tells whether such a file is one still or a stack of frames.
STILL_OR_STACK_ENDINGS = TIFF_ENDINGS | {NPY_ENDING}
STILL_ENDINGS = STILL_OR_STACK_ENDINGS | {".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", KSA_STILL_ENDING}


def ending(name: str) -> str:
    """Such as `.mp4`, in lower case. It takes a string, because a Path would slow the scan of a folder."""
    dot = name.rfind(".")
    return name[dot:].lower() if dot > name.rfind("/") else ""
