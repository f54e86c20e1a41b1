"""Talking to the local schedd. Only `child` imports htcondor2, and it runs in a process of its own."""
