"""Made-up lives of jobs, as HTCondor would log them or as no writer ever would."""

from tests.support.logtext import T0, JobLog

PAUSES = (0, 0, 1, 2, 20, 45, 400)


def life(chance, job_id="1.0", start=T0, schedd="ap1", ip="192.0.2.1", name="a", pauses=PAUSES, ads=False):
    """A job from its 000 until it leaves. Each attempt has a host of its own, named `NAME-ATTEMPT`."""
    log, now = JobLog(job_id, start), 0

    def write(step, *details, after=None):
        nonlocal now
        now += chance.choice(pauses) if after is None else after
        step(now, *details)
        if ads:
            log.ad(now, int(log.records[-1][:3]), Owner="alice", GlobalJobId=f"{schedd}#{job_id}#{start}")

    write(log.submit, schedd, ip, after=0)
    for attempt in range(chance.randint(1, 4)):
        host = f"{name}-{attempt}"
        now += 1
        if chance.random() < 0.2:
            write(log.shadow_exception, f"Error from slot1@{host}: it broke")
            continue
        if chance.random() < 0.5:
            write(log.input_started, host)
            write(log.input_finished)
        write(log.execute, host)
        for _ in range(chance.randint(0, 2)):
            now += 1
            for step in chance.choice(
                [
                    [(log.image_size,)],
                    [(log.output_started,), (log.output_finished,)],
                    [(log.suspended,), (log.unsuspended,)],
                    [(log.disconnected, host), (log.reconnected, host)],
                ]
            ):
                write(*step)
        ending = chance.choice(
            [
                [],
                [(log.evicted,)],
                [(log.requeued,)],
                [(log.evicted,), (log.held,), (log.held,), (log.released,)],
                [(log.held, 47, "too long"), (log.released,)],
                [(log.starter_error, host), (log.evicted,)],
                [(log.disconnected, host), (log.reconnect_failed, host), (log.evicted,)],
            ]
        )
        for index, step in enumerate(ending):
            write(*step, after=chance.choice((0, 1)) if index else None)
    now += 1
    if chance.random() < 0.8:
        write(log.execute, f"{name}-last")
        write(log.terminated)
    else:
        write(log.aborted)
    return log


def soup(chance, job_id="1.0"):
    """Any events in any order, many in one second, and now and then a step back in time."""
    log, now = JobLog(job_id), 0
    plain = "input_started input_finished output_started output_finished execute execute image_size"
    plain += " checkpointed evicted requeued terminated shadow_exception aborted suspended unsuspended held"
    plain += " released starter_error disconnected reconnected reconnect_failed"
    steps = [getattr(log, name) for name in plain.split()]
    steps += [
        lambda at: log.submit(at, chance.choice(["ap1", "ap2"])),
        lambda at: log.ad(at, 1, CheckpointNumber=chance.randrange(4)),
        lambda at: log.ad(at, 1, Owner=chance.choice(["alice", "bob"])),
        lambda at: log.ad(at, 1, GlobalJobId=f"{chance.choice(['ap1', 'ap2'])}#{job_id}#1"),
    ]
    if chance.random() < 0.5:
        log.submit(0, "ap1")
    for _ in range(chance.randint(1, 14)):
        now += chance.choice((0, 0, 0, 0, 1, 1, 1, 5, 40, 40, -3, 100_000))
        chance.choice(steps)(now)
    return log
