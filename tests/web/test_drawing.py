"""The geometry of graphs, timelines and charts."""

import re
from datetime import date
from itertools import combinations, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfg.gitstore.records import Usage
from sfg.gitstore.stats import Sample, summarize
from sfg.web.drawing import charts, graph, timeline
from sfg.web.drawing.graph import HEIGHT, WIDTH, Cell, Loop, Vertex
from support.bench import Bench
from support.project import chain


def vertex(name, *parents, clones=0, state="pending", when=""):
    names = [f"{name}~{n}" for n in range(clones)] or [name]
    cells = tuple(Cell(each, state, "") for each in names)
    return Vertex(name, parents, cells, when, "clones" if clones else "")


def in_a_row(length):
    return [vertex("0"), *(vertex(str(n + 1), str(n)) for n in range(length - 1))]


def side_by_side(width):
    fan = [vertex(str(n), "split") for n in range(width)]
    return [vertex("split"), *fan, vertex("join", *(v.id for v in fan))]


@st.composite
def graphs(draw):
    vertices = []
    for n in range(draw(st.integers(1, 30))):
        parents = draw(st.sets(st.integers(0, n - 1).map(str), max_size=3)) if n else ()
        clones, when = draw(st.sampled_from([(0, "")] * 4 + [(0, "if x"), (3, ""), (9, "if x")]))
        vertices.append(vertex(str(n), *sorted(parents), clones=clones, when=when))
    return draw(st.permutations(vertices))


@given(graphs())
def test_every_stage_has_a_place_of_its_own_below_its_parents(vertices):
    loops = [Loop(v.id, v.parents[0], "again") for v in vertices[:3] if v.parents]
    drawing = graph.draw(vertices, loops)
    places = {cell.name: (x, y) for x, y, cell in drawing.cells}
    assert sorted(places) == sorted(cell.name for v in vertices for cell in v.cells)
    assert len(drawing.loops) == len(loops)
    for x, y in places.values():
        assert 0 <= x <= drawing.width - WIDTH
        assert 0 <= y <= drawing.height - HEIGHT
    for (x, y), (other_x, other_y) in combinations(places.values(), 2):
        assert abs(x - other_x) >= WIDTH or abs(y - other_y) >= HEIGHT
    top = {v.id: places[v.cells[0].name][1] for v in vertices}
    assert all(top[parent] <= top[v.id] for v in vertices for parent in v.parents)


@pytest.mark.parametrize(
    ("vertices", "caption"),
    [(in_a_row(100), "100 stages in a row"), (side_by_side(98), "98 stages side by side")],
)
def test_a_hundred_stages_fit_a_page(vertices, caption):
    drawing = graph.draw(vertices)
    assert len(drawing.cells) == 100
    assert [corner.text for corner, _, _ in drawing.frames] == [caption]
    assert drawing.width < 800


def test_in_a_folded_chain_each_stage_is_next_to_the_one_before():
    cells = graph.draw(in_a_row(14)).cells
    for (x, y, _), (next_x, next_y, _) in pairwise(cells):
        assert (x == next_x) != (y == next_y)
        assert abs(next_x - x) < 2 * WIDTH


def test_an_edge_that_skips_a_row_goes_round_the_stage_in_it():
    drawing = graph.draw([vertex("a"), vertex("b", "a"), vertex("c", "a", "b")])
    left = next(x for x, _, cell in drawing.cells if cell.name == "b")
    (long,) = (edge.path for edge in drawing.edges if edge.path.count("C") == 2)
    passes_at = float(re.findall(r"C(\S+)", long)[1])
    assert not left <= passes_at <= left + WIDTH


def test_the_way_through_a_skipped_stage_is_not_taken():
    drawing = graph.draw([vertex("a"), vertex("b", "a"), vertex("c", "a", state="skipped")])
    assert sorted(edge.is_taken for edge in drawing.edges) == [False, True]


def test_a_stage_on_call_stands_below_the_rest():
    on_call = vertex("arbiter", clones=1)._replace(is_aside=True)
    cells = graph.draw([on_call, *in_a_row(2)]).cells
    assert max(cells, key=lambda placed: placed[1])[2].name == "arbiter~0"


def test_too_many_stages_are_not_drawn():
    assert graph.draw(in_a_row(graph.MOST_STAGES)) is not None
    assert graph.draw(in_a_row(graph.MOST_STAGES + 1)) is None


def test_a_night_at_a_gate_does_not_squeeze_the_work():
    bench = Bench(chain("true", {"ask": "Go?"}, "true"))
    bench.wait(minutes=1)
    bench.succeed("s1")
    bench.wait(hours=14)
    bench.answer("s2-1", "approve")
    bench.wait(minutes=3)
    bench.succeed("s3")
    drawn = timeline.draw(bench.state, bench.now, interrupted=False)
    (first,), (last,) = drawn.bars["s1"], drawn.bars["s3"]
    assert drawn.is_shortened
    assert (first.width, last.width) == pytest.approx((20, 60), abs=1)
    assert last.start + last.width <= 100
    assert "Wait at s2-1: 14h" in [bar.title[:17] for bar in drawn.bars["s2"]]


def test_a_running_attempt_reaches_the_present():
    bench = Bench(chain("true"))
    assert timeline.draw(bench.state, bench.now, interrupted=False).bars["s1"][0].width > 0
    bench.wait(seconds=30)
    (bar,) = timeline.draw(bench.state, bench.now, interrupted=False).bars["s1"]
    assert bar.title.startswith("Attempt 1, running: 30")


@given(
    st.lists(st.tuples(st.integers(1, 28), st.floats(0, 1e6), st.floats(0, 1e4)), min_size=1),
    st.sampled_from([None, date(2026, 1, 1), date(2020, 1, 1)]),
)
def test_every_dot_is_inside_its_chart(runs, since):
    samples = [
        Sample({"pipeline": "p"}, date(2026, 3, day), "succeeded", 1, time, Usage(priced_usd=usd))
        for day, time, usd in runs
    ]
    for chart in charts.charts(summarize(samples, "pipeline", since, date(2026, 3, 28))):
        (dots,) = chart.lines
        assert dots
        assert all(0 <= dot.x <= 100 and 0 <= dot.y <= 100 for dot in dots)
