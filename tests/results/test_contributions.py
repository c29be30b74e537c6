from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from pbdn_pymc.numerics import rows


def by_definition(predict, row, background):
    """Average each column's gain over every order, with the others from each background row."""
    names, values = list(row.index), pd.Series(0.0, row.index)
    orders = list(permutations(names))
    worth = {}
    for order in orders:
        for count, name in enumerate(order):
            for members in (frozenset(order[:count]), frozenset(order[: count + 1])):
                if members not in worth:
                    worth[members] = predict(background.assign(**row[list(members)])).mean()
            values[name] += worth[members] - worth[members - {name}]
    return values / len(orders)


def test_contributions_are_the_exact_shapley_values_of_the_users_columns(three, people):
    X = people.drop(columns="name")
    background, row = X.iloc[:4], X[X["income"].isna()].iloc[:1]
    exact = by_definition(lambda table: three.predict(table)[:, 1], row.iloc[0], background)
    found = three.contributions(row, label="middle", background=background).iloc[0]
    assert_allclose(found[X.columns], exact, atol=1e-12)
    assert found["baseline"] == pytest.approx(three.predict(background)[:, 1].mean())
    assert found["name"] == 0


def test_the_default_baseline_has_mean_numbers_and_the_commonest_categories(linear, people):
    table = linear.contributions(people)
    assert list(table.columns) == [*people.columns, "baseline"] and table.index.equals(people.index)
    assert_allclose(table["age"], (people["age"] - people["age"].mean()) / 10)
    assert_allclose(table["town"][people["town"] == people["town"].mode()[0]], 0, atol=1e-12)
    means = {"age": people["age"].mean(), "smokes": people["smokes"].mean(), "income": 30.0}
    typical = people.assign(town=people["town"].mode()[0], **means)
    assert_allclose(table["baseline"], linear.predict(typical).mean())


def test_a_row_sums_to_the_probability_of_the_class_that_it_explains(binary, three, people):
    assert_allclose(binary.contributions(people).sum(axis=1), binary.predict(people)[:, 1])
    no = binary.contributions(people, label="no")
    assert_allclose(no.sum(axis=1), binary.predict(people)[:, 0])
    p = three.predict(people)
    assert_allclose(three.contributions(people).sum(axis=1), p.max(axis=1))
    named = three.reasons(people)["class"].groupby("row").first()
    assert named.tolist() == three.classes_[p.argmax(axis=1)].tolist()


@pytest.fixture(scope="module")
def wide(formula):
    """Eleven columns that all interact, of which the last does nothing."""
    X = np.random.default_rng(0).normal(size=(20, 11))

    def curved(x, slope):
        total = sum(x[f"x{v}"] * 0.75**v for v in range(10))
        return expit(slope * total + x["x0"] * x["x1"])

    return formula(curved, np.linspace(0.5, 2.5, 40)).fit(X), X


def test_random_orders_come_close_to_the_exact_values(wide):
    model, X = wide
    exact, default, two = (model.contributions(X, orders=n).to_numpy() for n in (200, None, 2))
    assert_allclose(model.contributions(X[:1], orders=400), exact[:1], atol=1e-12)
    assert np.abs(default - exact).mean() < 0.05 * np.abs(exact[:, :-1]).mean()
    assert np.abs(default - exact).mean() < 0.5 * np.abs(two - exact).mean()
    assert_allclose(default.sum(axis=1), model.predict(X)[:, 0])
    assert_allclose(default[:, 10], 0, atol=1e-15)


def test_two_orders_are_enough_for_a_logistic_regression(formula):
    def both(x, slope):
        return expit((slope * sum(x.values()))[..., None] * [-1, 1])

    X = np.random.default_rng(0).normal(size=(20, 10))
    corrected = formula(both, [1.0]).fit(X, ["no", "yes"])
    plain = formula(lambda x, slope: both(x, slope)[..., 1], [1.0]).fit(X)
    exact = plain.contributions(X, orders=200)
    errors = [
        np.abs(m.contributions(X, orders=2) - exact).mean(axis=None) for m in (corrected, plain)
    ]
    assert errors[0] < 0.2 * errors[1]
    assert_allclose(corrected.contributions(X, orders=2).sum(axis=1), plain.predict(X)[:, 0])


def test_a_rows_values_depend_on_neither_other_rows_nor_chunks(wide, monkeypatch):
    model, X = wide
    together = model.contributions(X)
    monkeypatch.setattr(rows, "CHUNK_CELLS", 1000)
    assert_allclose(model.contributions(X[3:7]), together[3:7], atol=1e-12)


def test_a_long_posterior_is_thinned_but_still_sums_to_its_prediction(formula):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10, 2))
    model = formula(lambda x, a: a * x["x0"] + x["x1"], rng.normal(1, 1, 2000)).fit(X)
    assert_allclose(model.contributions(X).sum(axis=1), model.predict(X)[:, 0])


def test_reasons_rank_a_rows_cells_with_intervals(linear, people):
    row = people.head(1).assign(age=79, town="Hull")
    table = linear.reasons(row, prob=0.8).loc[1000]
    assert table.index[0] == "age" and "name" not in table.index
    assert table.loc[["age", "town"], "value"].tolist() == [79, "Hull"]
    decades = (79 - people["age"].mean()) / 10
    assert_allclose(table[["mean", "lower", "upper"]].iloc[0], decades * np.array([1, 0.56, 1.44]))
    assert_allclose(table["mean"], linear.contributions(row).iloc[0][table.index])


def test_a_regressor_takes_no_label(linear, people):
    with pytest.raises(ValueError, match="has no label 'yes'"):
        linear.contributions(people, label="yes")
