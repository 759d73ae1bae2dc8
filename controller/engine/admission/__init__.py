"""From a request to a run: the facts that `reconcilers.request` judges. Begin at `intake`."""
