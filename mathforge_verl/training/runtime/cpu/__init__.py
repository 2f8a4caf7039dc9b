"""veRL on CPU ranks. Active only under VERL_PLATFORM=cpu."""
