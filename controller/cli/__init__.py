"""The command line. `syntax` declares the verbs, `verbs` does them, and the rest is shared."""
