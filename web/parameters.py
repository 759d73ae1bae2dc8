"""The query parameters that the pages and the API share."""

from datetime import date
from typing import Annotated

from fastapi import Depends, Query
from pydantic import AfterValidator, BeforeValidator

from sfg.gitstore.history import MOST_DAYS
from sfg.gitstore.listing import STATES, Filter

_blank_is_none = BeforeValidator(lambda value: value or None)


def _a_state(state: str | None) -> str | None:
    if state not in (None, *STATES):
        raise ValueError(f"use one of {', '.join(STATES)}")
    return state


PageNumber = Annotated[int, Query(ge=1, le=10**9)]
Days = Annotated[int, Query(ge=0, le=MOST_DAYS, description="Today included. 0 means all.")]
Pipeline = Annotated[str | None, _blank_is_none, Query(description="A pipeline's id.")]
_Day = Annotated[date | None, _blank_is_none, Query(description="Of the request, in UTC.")]


def _filter(
    state: Annotated[str | None, _blank_is_none, AfterValidator(_a_state), Query()] = None,
    pipeline: Pipeline = None,
    q: Annotated[str, Query(max_length=200, description="Words that must all be found.")] = "",
    since: _Day = None,
    until: _Day = None,
) -> Filter:
    return Filter(state, pipeline, q.strip() or None, since, until)


Wanted = Annotated[Filter, Depends(_filter)]


def as_query(wanted: Filter) -> dict[str, object]:
    query = wanted._asdict()
    return {"q": query.pop("text"), **query}
