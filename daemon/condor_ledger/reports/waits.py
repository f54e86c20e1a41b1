"""Which waits are waits for a slot, as SQL on the aliases `job` and `attempt`. The fold measures them."""

NEEDS_A_SLOT = "coalesce(job.universe, '') NOT IN ('scheduler', 'local', 'grid')"
# A job that is skipped completes without one.
GOT_A_SLOT = "(attempt.host IS NOT NULL OR attempt.outcome != 'completed')"
