"""Score, reformulate and evaluate: data, generation and grading put together."""
