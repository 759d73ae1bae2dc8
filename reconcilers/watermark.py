"""How far a list has been read, when it has no order but a time in whole seconds."""

from collections.abc import Mapping

from msgspec import Struct

_LATENESS_SECONDS = 120
_MOST_SEEN = 30


class Watermark(Struct, frozen=True, omit_defaults=True):
    since: int
    """All that is older has been dealt with."""
    seen: dict[str, int] = {}
    """What has been dealt with since, and when each happened."""

    def is_news(self, key: str, at: int) -> bool:
        return at >= self.since and key not in self.seen

    def after(self, found: Mapping[str, int], newest: int) -> "Watermark":
        """`newest` is the list's own time. It stays behind that, since entries can show up late."""
        seen = {**found, **self.seen}
        crowded = sorted(seen.values())[-_MOST_SEEN - 1 : -_MOST_SEEN]
        since = max(self.since, newest - _LATENESS_SECONDS, *(min(at, newest) for at in crowded))
        return Watermark(since, {key: seen[key] for key in sorted(seen) if seen[key] >= since})
