"""All that talks to the local schedd.

Only `child` calls htcondor2, in a process of its own. `classad_functions` imports it into the calling
process, but only for a rule that uses one of HTCondor's own ClassAd functions, which that import registers.
"""
