"""What pictures say by themselves: the networks, the lattice and the wafer map. No sockets, threads or clock.

Fits, peaks and splines here, in `track` and in `stop` use numpy and OpenCV. Importing scipy.optimize would
take 0.3 s and scipy.signal 0.6 s: as much as `rheedd analyze` may add to decoding a two-minute video.
"""
