"""Each kind of recording has its reader here: videos, TIFF, HDF5, `.npy`, kSA files and stills."""
