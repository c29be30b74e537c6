import numpy as np
import pytest
from numpy.testing import assert_allclose


def test_importance_is_the_mean_change_in_the_prediction_over_pairs_of_rows(linear, people):
    table, age = linear.importance(people, prob=0.8), people["age"].to_numpy()
    decades = np.abs(age - age[:, None]).mean() / 10
    assert_allclose(table.loc["age"], decades * np.array([1.0, 0.56, 1.44]), rtol=0.04)
    assert table.index[0] == "age" and table["mean"].is_monotonic_decreasing


def test_a_category_is_shuffled_whole(linear, people):
    york = np.mean(people["town"] == "York")
    assert_allclose(linear.importance(people).loc["town"], 2 * 2 * york * (1 - york), rtol=0.06)


def test_noise_on_which_the_draws_disagree_comes_last_with_unused_columns(binary, people):
    table = binary.importance(people)
    assert table.index[-2:].tolist() == ["noise", "name"]
    assert table.loc["noise", "mean"] < 0.02 * table.loc["age", "mean"]
    assert table.loc["noise", "lower"] == 0 < table.loc["noise", "upper"]
    assert (table.loc["name"] == 0).all()


def test_several_classes_count_the_probability_that_moves(three, people):
    each = [three.importance(people, label=label)["mean"] for label in three.classes_]
    assert three.importance(people).loc["age", "mean"] == pytest.approx(sum(each)["age"] / 2)
