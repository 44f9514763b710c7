"""Process many files. Discovery and planning import no torch, so an up-to-date rerun is fast.

`api` calls `runner`, which calls `discovery`, `planning`, `analysis`, an executor and `sidecars`.
An executor passes the jobs to a `worker`, which calls `process_image` or `process_video`.
"""
