"""Installing the service, and checking an installation."""
