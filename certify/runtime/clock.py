"""The one clock that `certify` reads. Call it as `clock.now()`, so that a test can put another in its place."""

import time

now = time.monotonic  # seconds of wall time, from an arbitrary origin
computed = time.thread_time  # seconds for which this thread has had a core
