"""Logs of a job that HTCondor 25 moves on after a checkpoint."""


def piece(log, start, end, host="wn1"):
    log.input_started(start - 1, host).input_finished(start - 1).execute(start, host)
    return reschedule(log, end, host)


def reschedule(log, at, host="wn1"):
    log.output_started(at).output_finished(at)
    log.starter_error(at, host, "Rescheduling after a checkpoint.\n\tCode 1025 Subcode 0")
    return log.evicted(at, code=1025)


def failed_start(log, at):
    return log.starter_error(at, "wn9", "no execute directory\n\tCode 1007 Subcode 0").evicted(at, code=1007)
