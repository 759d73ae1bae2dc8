"""The rules of evals: grading a result, how sure the figures are, and which tool calls run."""
