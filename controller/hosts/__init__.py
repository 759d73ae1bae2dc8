"""What does a stage's work: a shell for a command, a coding agent for a prompt, or a person."""

from sfg.controller.engine.attempts.host import Ending, Job


def perform(job: Job) -> Ending:
    ending = _work(job)
    if ending.envelope is not None and any(check.run for check in job.stage.verify):
        from sfg.controller.hosts.command import brief_checks

        brief_checks(job, ending.envelope)
    return ending


def _work(job: Job) -> Ending:
    if job.start.brief.handiwork is not None:
        from sfg.controller.hosts.manual import take_handiwork

        return take_handiwork(job, job.start.brief.handiwork)
    if job.start.rechecked is not None:
        from sfg.controller.hosts.recheck import recheck

        return recheck(job, job.start.rechecked)
    if job.stage.kind == "command":
        from sfg.controller.hosts.command import run_command

        return run_command(job)
    from sfg.controller.hosts.agent import run_agent

    return run_agent(job)
