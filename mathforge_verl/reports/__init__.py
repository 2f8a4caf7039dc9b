"""Statistics over runs, and the report that shows them. docs/reports.md describes it."""
