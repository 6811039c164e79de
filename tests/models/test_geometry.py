from itertools import product

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from novelty_models.aggregation import aggregate
from novelty_models.cuts import cut, edge_weights
from novelty_models.geometry.matching import mutual_nearest
from novelty_models.geometry.registration import Registration, believable, identity_map, transformed, warp
from novelty_models.paper.engine import paper_view
from novelty_models.paper.histograms import bin_similarity, local_histograms, quadratic_chi
from novelty_models.paper.sift_flow import dense_sift, pyramid, sift_flow
from novelty_models.views import token_grid, working_image
from support import noisy, shot

pytestmark = pytest.mark.quick
seeds = st.integers(0, 10**6)


def texture(seed, shape=(96, 128)):
    layers = [cv2.resize(np.random.default_rng([seed, n]).random((n, n), np.float32), shape[::-1]) for n in (8, 20, 50)]
    return cv2.normalize(sum(layers), None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)


def known_flow(kind):
    x, y = identity_map((96, 128)).transpose(2, 0, 1)
    flows = {
        "shift": (17 + 0 * x, -9 + 0 * x),
        "zoom": (0.1 * (x - 64), 0.1 * (y - 48)),
        "wave": (5 * np.sin(y / 18), 4 * np.cos(x / 25)),
        "two layers": (np.where(y < 48, 8, -6), 0 * x),
    }
    return np.dstack(flows[kind]).astype(np.float32)


@pytest.mark.parametrize("kind", ["shift", "zoom", "wave", "two layers"])
def test_sift_flow_recovers_known_warps_under_other_light(kind):
    reference, flow = texture(1), known_flow(kind)
    query = cv2.convertScaleAbs(warp(reference, identity_map((96, 128)) + flow), alpha=0.6, beta=30)
    found = sift_flow(pyramid(dense_sift(query)), pyramid(dense_sift(reference)))
    assert np.mean(np.abs(found - flow).max(axis=2)[16:-16, 24:-24] <= 1.5) > 0.9


def test_quadratic_chi_matches_a_worked_example_and_reduces_to_chi_squared():
    p, q = np.float32([0.5, 0.5, 0, 0]), np.float32([0, 0.5, 0.5, 0])
    assert quadratic_chi(p, q, bin_similarity(4, 3)) == pytest.approx(0.5, abs=1e-4)
    assert quadratic_chi(p, q, bin_similarity(4, 1)) == pytest.approx(1, abs=1e-4)


def test_local_histograms_are_those_of_their_windows():
    levels = texture(2)
    histograms = local_histograms(levels)[1].reshape(16, 48, 64)
    for row, column in ((0, 0), (20, 31), (47, 63)):
        window = levels[max(2 * row - 4, 0) : 2 * row + 6, max(2 * column - 4, 0) : 2 * column + 6]
        assert np.allclose(
            histograms[:, row, column], np.bincount(window.ravel() // 16, minlength=16) / window.size, atol=1e-5
        )


@given(seeds, st.integers(1, 5))
def test_aggregates_count_only_the_references_that_observed(seed, references):
    random = np.random.default_rng(seed)
    errors, observed = random.random((references, 2, 4, 6), np.float32), random.random((references, 4, 6)) < 0.6
    seen = np.ma.array(errors, mask=np.broadcast_to(~observed[:, None], errors.shape))
    expected = [seen.mean(axis=0), 1 / (1 / (seen + 0.1)).mean(axis=0) - 0.1, seen.min(axis=0)]
    assert np.allclose(
        aggregate(errors, observed, 0.1), np.concatenate([each.filled(0) for each in expected]), atol=1e-4
    )


@given(seeds, st.integers(0, 9), st.integers(0, 9))
def test_mutual_nearest_agrees_with_argmax(seed, rows, columns):
    similarity = np.random.default_rng(seed).random((rows, columns), np.float32)
    expected = [
        (row, best)
        for row in range(rows * bool(columns))
        if similarity[:, (best := similarity[row].argmax())].argmax() == row
    ]
    assert list(zip(*mutual_nearest(similarity), strict=True)) == expected


@given(seeds)
def test_a_cut_has_the_lowest_energy_of_all_labellings(seed):
    random = np.random.default_rng(seed)
    odds, weights = random.normal(0, 2, (2, 3)), edge_weights(random.random((2, 3, 1)))

    def energy(labels):
        edges = product(enumerate([(0, 1), (1, 0), (1, 1), (1, -1)]), range(2), range(3))
        severed = [
            weights[k, y, x]
            for (k, (dy, dx)), y, x in edges
            if y + dy < 2 and 0 <= x + dx < 3 and labels[y, x] != labels[y + dy, x + dx]
        ]
        return sum(severed) - odds[labels].sum()

    every = [np.reshape(labels, (2, 3)) for labels in product([False, True], repeat=6)]
    assert energy(cut(odds, weights)) == pytest.approx(min(map(energy, every)), abs=1e-5)


def test_a_cut_ends_even_with_nan_in_it():
    assert cut(np.full((4, 4), 1.0), np.full((4, 4, 4), np.nan)).all()


@given(st.integers(1, 9000), st.integers(1, 9000))
def test_a_working_image_keeps_its_grid(height, width):
    rows, columns = token_grid((height, width))
    assert token_grid((14 * rows, 14 * columns)) == (rows, columns)


def view(frame):
    return paper_view(working_image(frame))


def test_registration_recovers_a_homography_and_knows_what_was_not_seen():
    moved = np.array([[1.05, 0.02, 40], [-0.01, 1.04, -6], [0, 0.0001, 1]])
    registration = Registration(
        view(cv2.warpPerspective(shot(), moved, (320, 240), borderMode=cv2.BORDER_REFLECT)), view(shot())
    )
    expected = transformed(identity_map((144, 192)) / 0.6, np.linalg.inv(moved)) * 0.6
    assert np.median(np.abs(registration.planar - expected)) < 0.7
    assert not registration.observed[:, :18].any()
    assert registration.observed[10:-10, 35:].all()
    assert not registration.still


def test_a_camera_is_still_whatever_stands_before_it_and_a_stranger_is_not_believed():
    same = Registration(view(noisy(shot("bin", "ball"), 1)), view(shot()))
    stranger = Registration(same.query, view(cv2.cvtColor(texture(3, (240, 320)), cv2.COLOR_GRAY2BGR)))
    assert same.still
    assert believable([same, stranger]) == [same]
