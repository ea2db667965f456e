"""The plain workflow that `cargo bench -- workers` compares holdpoint's worker with, on task queue "plain".

Usage: python steps.py GRPC_HOST:PORT
"""

import asyncio
import sys
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker


@activity.defn
async def run_command(command: str) -> str:
    process = await asyncio.create_subprocess_shell(command, stdout=asyncio.subprocess.PIPE)
    return (await process.communicate())[0].decode()


@workflow.defn
class Steps:
    """Runs `count` commands, and then waits for a signal if it is to."""

    def __init__(self):
        self.approved = False

    @workflow.signal
    def approve(self) -> None:
        self.approved = True

    @workflow.run
    async def run(self, count: int, waits: bool) -> None:
        for _ in range(count):
            await workflow.execute_activity(run_command, "echo 1", start_to_close_timeout=timedelta(minutes=1))
        if waits:
            await workflow.wait_condition(lambda: self.approved)


async def main(address):
    await Worker(await Client.connect(address), task_queue="plain", workflows=[Steps], activities=[run_command]).run()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
