"""Default CPLR beside the errors that Torgo and Pinto da Costa publish in their Table 3."""

from common import FOLDS, geometric_mean, print_header, print_row, read_set
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import cross_val_predict

from clusterwise import PreclusteredRegressor

PUBLISHED = {
    "housing": 13.04,
    "elevators": 5.61e-6,
    "kinematics": 0.010,
    "computer": 24.38,
    "computer_small": 13.98,
    "telecomm": 89.86,
    "abalone": 2.28,
}


def beside_the_paper(folder):
    print_header("data", "MSE", "published", "ratio")
    ratios = {}
    for name, published in PUBLISHED.items():
        X, y = read_set(folder, name)
        # The validation does not change the model, so it is skipped.
        mse = mean_squared_error(y, cross_val_predict(PreclusteredRegressor(validate=False), X, y, cv=FOLDS))
        ratios[name] = mse / published
        print_row(name, mse, published, ratios[name])
    del ratios["abalone"]
    print(f"\nWithout abalone: geometric mean {geometric_mean(ratios.values()):.3f}, worst {max(ratios.values()):.3f}")
