"""One attempt at a stage: its worktree, sandbox, host and checks. Begin at `runner`."""
