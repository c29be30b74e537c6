"""Two spirals need depth: the criterion adds layers until they stop paying.

python models/spirals.py
"""

import pbdn_pymc as pb


def main(n_rows: int = 2000) -> None:
    classifier = pb.PBDNClassifier(random_state=0).fit(*pb.two_spirals(n_rows, 0))
    print(classifier.selection_.to_string(index=False))
    print(f"the small network's fidelity: {classifier.fidelity_:.3f}")
    print(f"held-out error: {1 - classifier.score(*pb.two_spirals(n_rows, 1)):.1%}")


if __name__ == "__main__":
    main()
