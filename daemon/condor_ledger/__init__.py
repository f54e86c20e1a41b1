"""A durable record of every attempt of every HTCondor job."""

__version__ = "0.1.0"
