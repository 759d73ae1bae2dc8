"""One scenario of the kill campaign: `docs/faults.md` describes it."""
