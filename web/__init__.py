"""The dashboard: pages, JSON and metrics over the store's queries. It never writes to git."""
