"""A graph of stages in rows, from top to bottom.

Clones, wide fans and long chains are each packed into one frame, so that a hundred stages still
fit the width of a page.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from sfg.catalog.order import parents_first

MOST_STAGES = 400
WIDTH, HEIGHT = 164, 48
_COLUMNS = 4
_LONG_CHAIN = 12
_GAP, _ROW_GAP, _LABEL, _PADDING, _CAPTION, _MARGIN = 20, 34, 24, 12, 22, 8
_LOOP_LANE = 26


class Cell(NamedTuple):
    """One stage, or one clone."""

    name: str
    state: str
    detail: str
    link: str | None = None
    label: str = ""
    """A shorter name."""


class Vertex(NamedTuple):
    id: str
    parents: tuple[str, ...]
    cells: tuple[Cell, ...]
    when: str = ""
    """The condition on which it runs."""
    caption: str = ""
    """With this, its cells get a frame."""
    is_aside: bool = False
    """No edge leads to it, and yet the work does not begin there. It stands below the rest."""


class Loop(NamedTuple):
    source: str
    target: str
    label: str


class Text(NamedTuple):
    x: float
    y: float
    text: str


class Edge(NamedTuple):
    path: str
    is_taken: bool = True


@dataclass
class Drawing:
    width: float = 0
    height: float = 0
    cell_size: tuple[int, int] = (WIDTH, HEIGHT)
    cells: list[tuple[float, float, Cell]] = field(default_factory=list)
    frames: list[tuple[Text, float, float]] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    conditions: list[Text] = field(default_factory=list)
    loops: list[tuple[str, Text]] = field(default_factory=list)


@dataclass(eq=False)
class _Block:
    """What is placed as one. With no cells, it keeps a way free for an edge that skips a row."""

    cells: tuple[Cell, ...] = ()
    when: str = ""
    caption: str = ""
    is_chain: bool = False
    above: "list[_Block]" = field(default_factory=list)
    row: int = 0
    x: float = 0
    """Of its centre."""
    y: float = 0
    bottom: float = 0
    """Of its row."""

    @property
    def width(self) -> float:
        columns = min(len(self.cells), _COLUMNS)
        return max(columns * (WIDTH + _GAP) - _GAP, 0) + 2 * _PADDING * bool(self.caption)

    @property
    def height(self) -> float:
        rows = -(-len(self.cells) // _COLUMNS)
        frame = 2 * _PADDING + _CAPTION if self.caption else 0
        return max(rows * (HEIGHT + _GAP) - _GAP, 0) + frame

    @property
    def is_skipped(self) -> bool:
        return bool(self.cells) and all(cell.state == "skipped" for cell in self.cells)


def draw(vertices: Sequence[Vertex], loops: Sequence[Loop] = ()) -> Drawing | None:
    """None if there is nothing to draw, or too much."""
    if not 0 < sum(len(vertex.cells) for vertex in vertices) <= MOST_STAGES:
        return None
    blocks = _blocks(vertices, {end for loop in loops for end in (loop.source, loop.target)})
    rows = _rows(list(dict.fromkeys(blocks.values())))
    _untangle(rows)
    margin = _MARGIN + (_ROW_GAP / 2 if loops else 0)
    _place(rows, margin)
    placed = [block for row in rows for block in row if block.cells]
    right = max(block.x + block.width / 2 for row in rows for block in row)
    drawing = Drawing(right + _MARGIN, rows[-1][0].bottom + margin)
    for block in placed:
        _draw_block(drawing, block)
        drawing.edges += (_edge(parent, block) for parent in block.above)
    for loop in sorted(loops, key=lambda loop: blocks[loop.source].row - blocks[loop.target].row):
        _draw_loop(drawing, loop.label, blocks[loop.source], blocks[loop.target], rows)
    return drawing


def _blocks(vertices: Sequence[Vertex], loop_ends: set[str]) -> dict[str, _Block]:
    """By vertex, parents first."""
    by_id = {vertex.id: vertex for vertex in vertices}
    ordered = [by_id[name] for name in parents_first({v.id: v.parents for v in vertices})]
    children = defaultdict(list)
    for vertex in ordered:
        for parent in vertex.parents:
            children[parent].append(vertex.id)
    plain = {v.id: v for v in ordered if not (v.when or v.caption or v.id in loop_ends)}

    fans, chains = defaultdict(list), dict[str, list[Vertex]]()
    for vertex in plain.values():
        fans[frozenset(vertex.parents), frozenset(children[vertex.id])].append(vertex)
        before = vertex.parents[0] if len(vertex.parents) == 1 else None
        goes_on = before in plain and len(children[before]) == 1
        chains[vertex.id] = chains[str(before)] if goes_on else []
        chains[vertex.id].append(vertex)
    packs = [(fan, "side by side") for fan in fans.values() if len(fan) > _COLUMNS]
    packs += [(c, "in a row") for v, c in chains.items() if len(c) >= _LONG_CHAIN and c[0].id == v]
    packed: dict[str, _Block] = {}
    for members, how in packs:
        cells = tuple(cell for member in members for cell in member.cells)
        block = _Block(cells, caption=f"{len(cells)} stages {how}", is_chain=how == "in a row")
        packed |= {member.id: block for member in members}

    blocks = {v.id: packed.get(v.id) or _Block(v.cells, v.when, v.caption) for v in ordered}
    for vertex in ordered:
        block = blocks[vertex.id]
        above = dict.fromkeys([*block.above, *(blocks[parent] for parent in vertex.parents)])
        block.above = [other for other in above if other is not block]
        block.row = max((other.row + 1 for other in block.above), default=0)
    last = max(block.row for block in blocks.values())
    for vertex in (vertex for vertex in ordered if vertex.is_aside):
        blocks[vertex.id].row = last + 1
    return blocks


def _rows(blocks: list[_Block]) -> list[list[_Block]]:
    """Each edge is made to join neighbouring rows. Those from one block share their way down."""
    rows: list[list[_Block]] = [[] for _ in range(max(block.row for block in blocks) + 1)]
    ways = {block: [block] for block in blocks}
    for block in blocks:
        rows[block.row].append(block)
        for index, parent in enumerate(block.above):
            way = ways[parent]
            while way[-1].row < block.row - 1:
                way.append(_Block(above=[way[-1]], row=way[-1].row + 1))
                rows[way[-1].row].append(way[-1])
            block.above[index] = way[block.row - 1 - parent.row]
    return rows


def _untangle(rows: list[list[_Block]]) -> None:
    """Fewer edges cross when each block stands near the middle of its neighbours."""
    below = defaultdict(list)
    for block in (block for row in rows for block in row):
        for parent in block.above:
            below[parent].append(block)
    above = {block: block.above for row in rows for block in row}
    for sweep, neighbours in ((rows, above), (rows[::-1], below), (rows, above)):
        for fixed, row in pairwise(sweep):
            place = {b: (n + 0.5) / len(r) for r in (fixed, row) for n, b in enumerate(r)}
            middles = {b: fmean(place[other] for other in neighbours[b] or [b]) for b in row}
            row.sort(key=middles.__getitem__)


def _place(rows: list[list[_Block]], y: float) -> None:
    widest = max(sum(block.width + _GAP for block in row) for row in rows) - _GAP
    for above, row in pairwise([[], *rows]):
        y += _LABEL * any(block.when for block in row) + 14 * (bool(above) and len(above + row) > 2)
        _spread(row, widest)
        bottom = y + max(block.height for block in row)
        for block in row:
            block.y, block.bottom = y, bottom
        y = bottom + _ROW_GAP
    left = min(block.x - block.width / 2 for row in rows for block in row) - _MARGIN
    for block in (block for row in rows for block in row):
        block.x -= left


def _spread(row: list[_Block], room: float) -> None:
    """As near under their parents as they can be without touching. Edges give way to stages."""
    offsets = [0.0]
    for left, right in pairwise(row):
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + _GAP)
    clusters: list[tuple[float, float, int]] = []
    for block, offset in zip(row, offsets, strict=True):
        parents = [parent for parent in block.above if parent.cells] or block.above
        start = (fmean(parent.x for parent in parents) if parents else 0) - offset
        weight, size = 1 if block.cells else 1e-6, 1
        while clusters and clusters[-1][0] > start:
            other, its_weight, its_size = clusters.pop()
            start = fmean((start, other), (weight, its_weight))
            weight, size = weight + its_weight, size + its_size
        clusters.append((start, weight, size))
    least, most = (row[0].width - room) / 2, (room - row[-1].width) / 2 - offsets[-1]
    starts = (min(max(start, least), most) for start, _, size in clusters for _ in range(size))
    for block, offset, start in zip(row, offsets, starts, strict=True):
        block.x = round(start + offset)


def _corners(block: _Block) -> Iterator[tuple[float, float]]:
    left = block.x - block.width / 2 + _PADDING * bool(block.caption)
    top = block.y + (_PADDING + _CAPTION) * bool(block.caption)
    for index in range(len(block.cells)):
        row, column = divmod(index, _COLUMNS)
        if block.is_chain and row % 2:
            column = _COLUMNS - 1 - column
        yield left + column * (WIDTH + _GAP), top + row * (HEIGHT + _GAP)


def _draw_block(drawing: Drawing, block: _Block) -> None:
    corners = list(_corners(block))
    drawing.cells += ((x, y, cell) for (x, y), cell in zip(corners, block.cells, strict=True))
    if block.caption:
        corner = Text(block.x - block.width / 2, block.y, block.caption)
        drawing.frames.append((corner, block.width, block.height))
    if block.when:
        drawing.conditions.append(Text(block.x, block.y - _LABEL, block.when))
    for (x, y), (next_x, next_y) in pairwise(corners) if block.is_chain else ():
        if next_y > y:
            path = f"M{x + WIDTH / 2} {y + HEIGHT}V{next_y}"
        else:
            start, end = (x + WIDTH, next_x) if next_x > x else (x, next_x + WIDTH)
            path = f"M{start} {y + HEIGHT / 2}H{end}"
        drawing.edges.append(Edge(path))


def _edge(parent: _Block, child: _Block) -> Edge:
    """Built from its end, back through the ways that were kept free for it."""
    path, x, y = "", child.x, child.y - 8 - _LABEL * bool(child.when)
    while True:
        middle = (parent.bottom + y) / 2
        path = f"V{parent.bottom}C{parent.x} {middle} {x} {middle} {x} {y}{path}"
        if parent.cells:
            break
        x, y, parent = parent.x, parent.y, parent.above[0]
    is_taken = not (parent.is_skipped or child.is_skipped)
    return Edge(f"M{parent.x} {parent.y + parent.height}{path}V{child.y}", is_taken)


def _draw_loop(
    drawing: Drawing, label: str, source: _Block, target: _Block, rows: list[list[_Block]]
) -> None:
    """Up a lane of its own on the right. It keeps between the rows where a block is in its way."""
    lane = drawing.width + _LOOP_LANE / 2
    drawing.width += _LOOP_LANE + _MARGIN

    def way_to_the_lane(block: _Block, between: float, shift: float) -> list[tuple[float, float]]:
        right = block.x + block.width / 2
        if any(other.cells and other.x > block.x for other in rows[block.row]):
            edge = block.y if between < block.y else block.y + block.height
            return [(right - 20, edge), (right - 20, between), (lane, between)]
        middle = block.y + block.height / 2 + shift
        return [(right, middle), (lane, middle)]

    out = way_to_the_lane(source, source.bottom + 12, 8)
    back = way_to_the_lane(target, target.y - 14, -8)
    path = "M" + "L".join(f"{x} {y}" for x, y in [*out, *reversed(back)])
    drawing.loops.append((path, Text(lane + 6, (out[-1][1] + back[-1][1]) / 2, label)))
