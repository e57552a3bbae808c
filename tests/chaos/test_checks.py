"""The judgements, on made-up histories."""

from types import SimpleNamespace

from .history import check_effects, check_leaders
from .soak import levels_off


def beats(first, count):
    return [first + 0.05 * each for each in range(count)]


def test_each_kind_of_wrong_effect_is_named():
    effects = {("keyed", 1), ("keyed", 2), ("delayed", 3), ("plain", 4), ("plain", 5)}
    rows = [("keyed", 2, 9, 0), ("keyed", 1, 9, 0), ("delayed", 3, None, 99)]
    rows += [("plain", 5, None, 0), ("plain", 5, None, 0), ("plain", 6, None, 0)]
    assert check_effects(SimpleNamespace(effects=effects, due={3: 100}), rows) == {
        "lost": [("plain", 4)],
        "repeated": [("plain", 5)],
        "unexpected": [("plain", 6)],
        "disordered": [("keyed", 1, "after 2")],
        "early": [3],
    }


def test_only_a_leader_that_stood_still_may_act_late_and_not_for_long():
    def judged(former):
        return check_leaders({1: {0: former}, 2: {1: beats(10, 100)}})

    assert judged(beats(0, 20)) == judged(beats(0, 20) + beats(11, 1)) == {}
    assert judged(beats(0, 20) + beats(11, 3)) == judged(beats(9, 22)) == {"two leaders": [1]}
    assert check_leaders({1: {0: beats(0, 2), 1: beats(5, 2)}}) == {"two leaders": [1]}
    assert check_leaders({}) == {"no leader": ["ever"]}


def test_a_sawtooth_levels_off_and_a_slow_leak_does_not():
    assert levels_off([min(each, 20) * 100 + each % 6 * 300 for each in range(120)], "kB")
    assert not levels_off([1000 + each * 20 for each in range(120)], "kB")
    assert not levels_off([50 + each * 0.06 for each in range(120)], "MB")
