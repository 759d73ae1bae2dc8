"""The work on DBOS: `chain RUN SIZE`, `fan RUN SIZE`, `status RUN` or `steps RUN`."""

import asyncio
import subprocess
import sys

from dbos import DBOS, DBOSClient, SetWorkflowID

DATABASE = "sqlite:///state.sqlite"
slots = asyncio.Semaphore(4)


def command() -> int:
    return subprocess.run(["sh", "-c", "true"], check=True).returncode


@DBOS.step()
def step() -> int:
    return command()


@DBOS.step()
async def concurrent_step() -> int:
    async with slots:
        return await asyncio.to_thread(command)


@DBOS.workflow()
def chain(size: int) -> None:
    for _ in range(size):
        step()


@DBOS.workflow()
async def fan(size: int) -> None:
    """Not through a queue, which would add a workflow for each step, and polling."""
    await concurrent_step()
    await asyncio.gather(*(concurrent_step() for _ in range(size - 2)))
    await concurrent_step()


def main(verb: str, run_id: str, size: str = "0") -> None:
    if verb == "status":
        print(
            DBOSClient(system_database_url=DATABASE).retrieve_workflow(run_id).get_status().status
        )
    elif verb == "steps":
        steps = DBOSClient(system_database_url=DATABASE).list_workflow_steps(run_id)
        print(sum(step["output"] == 0 for step in steps))
    else:
        DBOS(config={"name": "bench", "system_database_url": DATABASE, "log_level": "WARNING"})
        DBOS.launch()
        with SetWorkflowID(run_id):
            asyncio.run(fan(int(size))) if verb == "fan" else chain(int(size))


main(*sys.argv[1:])
