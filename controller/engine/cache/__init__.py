"""The stage cache, which ends an attempt from an earlier run's record. Begin at `executor`."""
