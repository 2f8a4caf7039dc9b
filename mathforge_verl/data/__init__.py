"""Problems: reading them, and the demo's."""
