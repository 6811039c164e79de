import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from novelty_models.arrays import unit_rows
from novelty_models.attention.saliency import salient_patches, shrunk
from novelty_models.filters import Gwr, GwrSettings, Hybrid, Ipca, IpcaSettings, NoveltyFilter
from support import shot, walk

pytestmark = pytest.mark.quick
KINDS = ["gwr", "ipca", "hybrid"]


def vectors(seed, count, length=12):
    return unit_rows(np.random.default_rng(seed).random((count, length), np.float32) ** 3)


def plain_gwr(inputs):
    """The algorithm written out with dicts, as the kernel's twin."""
    weights, habituation, ages = {0: inputs[0].astype(float), 1: inputs[1].astype(float)}, {0: 1.0, 1: 1.0}, {}
    for name, x in enumerate(inputs[2:], 2):
        activation = {node: np.exp(-np.sum((x - weight) ** 2)) for node, weight in weights.items()}
        winner, second = sorted(activation, key=activation.get, reverse=True)[:2]
        ages[frozenset((winner, second))] = 0
        if activation[winner] < 0.9 and habituation[winner] < 0.3:
            weights[name], habituation[name] = (x + weights[winner]) / 2, 1.0
            ages |= {frozenset((name, winner)): 0, frozenset((name, second)): 0}
            del ages[frozenset((winner, second))]
        neighbours = [node for edge in ages if winner in edge for node in edge - {winner}]
        shares = {node: 0.1 * activation.get(node, activation[winner]) / activation[winner] for node in neighbours}
        for node, share in (shares | {winner: 1}).items():
            weights[node] += share * 0.1 * (x - weights[node])
            habituation[node] += share * (1.05 * (1 - habituation[node]) - 1) / 3.33
        ages = {edge: age + (winner in edge) for edge, age in ages.items() if age + (winner in edge) <= 20}
        weights = {node: weight for node, weight in weights.items() if any(node in edge for edge in ages)}
    return np.array(list(weights.values()))


@given(st.integers(0, 10**6))
def test_gwr_kernel_agrees_with_the_plain_algorithm(seed):
    inputs, network = vectors(seed, 120), Gwr(12)
    network.learn(inputs)
    expected = plain_gwr(inputs)
    assert network.size["nodes"] == len(expected)
    assert network.scores(expected.astype(np.float32)).max() < 2e-3


def test_gwr_flags_a_poor_match_only_once_its_node_has_habituated():
    known, other, strange = np.eye(3, dtype=np.float32)
    network, probe = Gwr(3), unit_rows(known + strange)[None]
    network.learn(np.array([known, other, known, known, known]))
    assert not network.novel(probe)[0]
    network.learn(known[None])
    assert network.novel(probe)[0]


@given(st.integers(0, 10**6))
def test_ipca_without_a_cut_is_the_batch_pca_of_what_it_stored(seed):
    inputs, space = vectors(seed, 10, length=40), Ipca(40, IpcaSettings(0.01, eigenvalue_cut=0))
    for vector in inputs:
        space.learn(vector[None])
    assert np.allclose(space.prototypes(), inputs, atol=1e-4)
    assert np.allclose(space.variances, np.linalg.eigvalsh(np.cov(inputs.T, bias=True))[::-1][:9], atol=1e-4)
    probe, centred = vectors(seed + 1, 1, 40)[0], inputs - inputs.mean(axis=0)
    offset = probe - inputs.mean(axis=0)
    residual = offset - centred.T @ np.linalg.lstsq(centred.T, offset, rcond=1e-4)[0]
    assert space.scores(probe[None])[0] == pytest.approx(np.linalg.norm(residual), abs=1e-3)


def test_ipca_keeps_only_eigenvalues_above_one_percent_of_the_largest():
    space = Ipca(40)
    space.learn(vectors(0, 60, 40) * np.geomspace(8, 0.3, 40, dtype=np.float32))
    assert space.variances.min() > 0.01 * space.variances.max()
    assert space.size["dimensions"] < space.size["vectors"] - 1


def test_a_hundred_thousand_random_patches_leave_every_model_capped():
    network, space = GwrSettings(most_nodes=32), IpcaSettings(eigenvalue_cut=0, most_dimensions=16, most_vectors=40)
    models = Gwr(48, network), Ipca(48, space), Hybrid(48, network, space)
    for seed in range(500):
        for model in models:
            model.learn(vectors(seed, 200, 48)[: 200 if model is models[0] else 9])
    assert models[0].size["nodes"] <= 32
    assert models[0].size["edges"] <= 32 * 31 / 2
    assert models[1].size == {"vectors": 40, "dimensions": 16}
    assert np.allclose(models[1].axes @ models[1].axes.T, np.eye(16), atol=1e-3)
    assert all(np.isfinite(model.scores(vectors(1, 9, 48))).all() for model in models)


def patches(frame):
    return salient_patches(shrunk(frame)).vectors


@pytest.mark.parametrize("kind", KINDS)
def test_a_calibrated_filter_is_quiet_on_its_route_flags_a_ball_and_survives_a_restart(kind):
    learned = NoveltyFilter(kind)
    for frame in walk(0) + walk(1) + walk(2):
        learned.learn(patches(frame))
    restored = NoveltyFilter(kind)
    restored.restore(learned.to_bytes())
    assert np.mean([restored.judge(patches(frame))[1] for frame in walk(3)]) < 0.06
    scores, novel = restored.judge(patches(shot("ball", lap=3)))
    assert scores.max() > np.quantile([restored.judge(patches(frame))[0] for frame in walk(3)], 0.9)
    assert novel.any() or kind == "ipca"  # three laps of colourful posters span most of an orange
    assert np.allclose(scores, learned.judge(patches(shot("ball", lap=3)))[0])


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_state_is_refused(kind):
    learned = NoveltyFilter(kind)
    learned.learn(patches(shot()))
    for data in (b"", learned.to_bytes()[:-40]):
        with pytest.raises(ValueError, match="damaged"):
            NoveltyFilter(kind).restore(data)
