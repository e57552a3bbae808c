from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from ferrite.catalog import Edge, Graph, Node
from ferrite.web.drawing import draw
from ferrite.web.plots import plot


@settings(derandomize=True, deadline=None)
@given(st.sets(st.tuples(st.integers(0, 9), st.integers(0, 9)).filter(lambda e: e[0] != e[1])))
def test_any_graph_is_drawn_whole_with_no_box_on_another(pairs):
    nodes = tuple(Node(f"n{n}", "x" * 3 * n, "event", "app") for n in range(10))
    drawings = draw(Graph(nodes, tuple(Edge(f"n{a}", f"n{b}") for a, b in sorted(pairs))))
    assert sum(len(each.boxes) for each in drawings) == 10
    assert sum(len(each.arrows) for each in drawings) == len(pairs)
    for drawing in drawings:
        for box in drawing.boxes:
            assert box.width / 2 <= box.x <= drawing.width - box.width / 2
            assert 0 < box.y < drawing.height
        for one, other in combinations(drawing.boxes, 2):
            assert one.y != other.y or abs(one.x - other.x) > (one.width + other.width) / 2


def test_a_plot_has_a_round_top_and_gaps_where_nothing_was_counted():
    drawn = plot([0, None, 150])
    assert (drawn.top, drawn.line) == (200, "M0.0,100.0 0.0,100.0M75.0,25.0 100.0,25.0")
