"""Everything that imports veRL. tests/training/test_verl_contract.py pins the private names used here."""

# veRL imports `plugin` from this package and hides any error. Going first, it never meets a half-imported module.
import verl  # noqa: F401
