"""Statistics over runs, and the report that shows them. docs/comparing.md describes it."""
