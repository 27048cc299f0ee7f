"""rheedd finds a turning wafer's crystal axes in RHEED video, and stops it on one."""

import pluggy

hookimpl = pluggy.HookimplMarker("rheedd")
