"""Problems: reading, checking, splitting and writing them. docs/data.md is the manual."""
