"""The work on LangGraph: `chain RUN SIZE`, `fan RUN SIZE`, `status RUN` or `steps RUN`."""

import operator
import subprocess
import sys
from itertools import pairwise
from typing import Annotated, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver


class State(TypedDict):
    done: Annotated[int, operator.add]


def step(state: State) -> State:
    subprocess.run(["sh", "-c", "true"], check=True)
    return {"done": 1}


def run(saver: SqliteSaver, config: dict, shape: str, size: int) -> None:
    from langgraph.graph import START, StateGraph  # Reading needs none of it.

    graph, names = StateGraph(State), [f"s{n}" for n in range(size)]
    for name in names:
        graph.add_node(name, step)
    first, *middle, last = names
    graph.add_edge(START, first)
    edges = [*((first, name) for name in middle), (middle, last)]
    for edge in edges if shape == "fan" else pairwise(names):
        graph.add_edge(*edge)
    limits = {"max_concurrency": 4, "recursion_limit": size + 1}
    graph.compile(checkpointer=saver).invoke({"done": 0}, config | limits, durability="sync")


def main(verb: str, run_id: str, size: str = "0") -> None:
    config = {"configurable": {"thread_id": run_id}}
    with SqliteSaver.from_conn_string("state.sqlite") as saver:
        if verb == "status":
            print(saver.get_tuple(config).checkpoint["channel_values"])
        elif verb == "steps":
            writes = (write for saved in saver.list(config) for write in saved.pending_writes)
            print(sum(value for _, channel, value in writes if channel == "done"))
        else:
            run(saver, config, verb, int(size))


main(*sys.argv[1:])
