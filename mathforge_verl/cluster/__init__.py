"""Starting or joining Ray, and ending what was started."""
