"""What pictures say by themselves: the networks, the lattice and the wafer map. No sockets, threads or clock.

Fits and peaks here and in `track` use numpy and OpenCV. Importing scipy.optimize would take 0.3 s and
scipy.signal 0.6 s, which is as much as `rheedd analyze` may add to the decoding of a two-minute video.
"""
