"""Sharing runs through a remote: fetching, pushing and leases. Begin at `sync`."""
