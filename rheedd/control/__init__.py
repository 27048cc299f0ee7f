"""Azimuths and requests become stops. No sockets, threads or clock."""
