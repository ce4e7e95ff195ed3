"""The face tracking service, its client and its command line."""
