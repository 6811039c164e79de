"""What a robot makes of the reports and decisions that it hears."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_novelty.fleet.ledger import Ledger
from edge_novelty.fleet.records import Report
from fleet_support import report

pytestmark = pytest.mark.quick


def heard(*messages):
    ledger = Ledger()
    for owner, record in messages:
        kind = "findings" if "change" in record else "decisions"
        ledger.hear(owner, f"{kind}/{record['uid']}", json.dumps(record).encode())
    return ledger


def matches(ledger, record):
    return [each.key.uid for each in ledger.matches(Report.model_validate(record).trace())]


def ruling(uid, state, date):
    return {"uid": uid, "state": state, "date": date}


def test_a_thing_is_known_by_where_it_is_and_how_it_looks():
    ledger = heard(("a/front", report("a1")), ("a/front", report("a2", 1.5)))
    assert (matches(ledger, report("b1", 0.2)), matches(ledger, report("b1", 1.4, position=None))) == (["a1"], ["a2"])
    for other in ({"x_m": 4}, {"change": "missing"}, {"appearance": [0.8, -0.6]}, {"tag": "other weights"}):
        assert not matches(ledger, report("b1", **other))
    assert matches(ledger, report("b1", position=None, rays=[], anchors={"a2": [0.45, 0.4, 0.6, 0.7]})) == ["a2"]


def test_an_unlike_glimpse_is_of_a_known_thing_only_if_the_rays_meet_closely():
    ledger, glimpse = heard(("a/front", report("a1"))), {"appearance": [0.97, -0.24]}
    assert [matches(ledger, report("b1", x_m, **glimpse)) for x_m in (0.05, 0.35)] == [["a1"], []]
    assert matches(ledger, report("b1", 0.35)) == ["a1"]
    assert not matches(heard(("a/front", report("a1", position=None))), report("b1", **glimpse))


def test_a_link_is_false_once_both_ends_are_placed_apart():
    ledger = heard(("a/front", report("a1")), ("c/front", report("c1", position=None, same_as=["a1"])))
    linked = (Report.model_validate(report("b1", x_m, same_as=["a1", "c1", "d1"])) for x_m in (0.4, 5))
    assert [ledger.false_links(each) for each in linked] == [set(), {"a1", "c1"}]


def test_what_was_accepted_excuses_only_its_like_and_an_ignored_spot_anything():
    somewhat, unlike = report("b1", appearance=[1, 0]), report("b1", appearance=[0.8, -0.6])
    for state, expected in (("open", [["a1"], []]), ("accepted", [[], []]), ("ignored", [["a1"], ["a1"]])):
        ledger = heard(("a/front", report("a1")), ("office/console", ruling("a1", state, 1)))
        assert [matches(ledger, somewhat), matches(ledger, unlike)] == expected


def test_only_a_decision_decides_and_a_thing_is_cleared_by_a_robot_that_has_nothing_left_of_it():
    messages = [("a/front", report("a1", state="accepted")), ("b/front", report("b1", same_as=["a1"]))]
    messages.append(("b/front", report("b2", same_as=["a1"], state="gone")))
    assert [each.state for each in heard(*messages).things()] == ["open"]
    ledger = heard(*messages, ("b/front", report("b1", same_as=["a1"], state="gone")))
    assert [(each.state, each.cleared_by) for each in ledger.things()] == [("gone", "b/front")]
    assert not matches(ledger, report("c1"))


@pytest.mark.parametrize("seed", range(20))
def test_the_order_of_hearing_does_not_matter(seed):
    chance, uids = random.Random(seed), [f"{each:x}" for each in range(12)]
    links = ({"same_as": chance.sample(uids, chance.choice([0, 0, 1])), "state": "open"} for _ in uids)
    messages = [(chance.choice("abc"), report(uid, **each)) for uid, each in zip(uids, links, strict=True)]
    for owner in "abcdef":
        state = chance.choice(["open", "accepted", "ignored"])
        messages.append((owner, ruling(chance.choice(uids), state, chance.randrange(3))))
    one, other = (
        {frozenset(it.reports): (it.state, it.ruled_by, it.first) for it in heard(*order).things()}
        for order in (messages, chance.sample(messages * 2, 2 * len(messages)))
    )
    assert one == other


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=8,
)


@given(st.binary(min_size=1) | st.dictionaries(st.sampled_from([*Report.model_fields]), JSON, min_size=1, max_size=2))
def test_a_malformed_report_is_named_and_leaves_the_last_good_one(damage):
    ledger = heard(("a/front", report("a1")))
    payload = damage if isinstance(damage, bytes) else json.dumps(report("a1") | damage).encode()
    if not ledger.hear("a/front", "findings/a1", payload):
        assert ledger.problem.startswith("malformed: 'a/front/findings/a1': ")
        assert ledger.problem.isprintable()
        assert matches(ledger, report("b1")) == ["a1"]
    assert len([*ledger.things()]) == 1
    ledger.hear("a/front", "findings/a1", b"")
    assert (ledger.problem, [*ledger.things()]) == (None, [])


FAR = st.sampled_from([0, 1e-300, 0.5, -1, 2, 9e12, -9e12])
WAY = st.sampled_from([[0, 0, 1], [0, 0, -1.04], [1, 0, 0], [0, 0.6, -0.8]])
ANGLE = st.sampled_from([0, 1e-300, 0.1, 1.57, 3.14])
RAYS = st.lists(st.tuples(st.tuples(FAR, FAR, FAR), WAY, ANGLE, ANGLE, st.booleans()), max_size=4)


@pytest.mark.filterwarnings("error")
@given(RAYS, RAYS, st.none() | st.tuples(FAR, FAR, FAR))
def test_geometry_that_makes_no_sense_stops_no_look(rays, own_rays, position):
    odd = report("a1", rays=rays, position=position, anchors={"b1": [0, 0, 0.1, 0.1]})
    ledger = heard(("a/front", odd), ("a/front", report("a2", 100)))
    assert "a2" not in matches(ledger, report("b1", rays=own_rays, position=None))
    assert (ledger.problem, matches(ledger, report("b2", 100))) == (None, ["a2"])
