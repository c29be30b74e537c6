"""The only classes that a model file can hold.

The keys are part of the file format. A class can be renamed or moved if its key stays, and can
gain a field that has a default.
"""

from pbdn_pymc.estimators.anr import ANRClassifier, ANRRegressor
from pbdn_pymc.estimators.columns import CategoryColumn, NumberColumn
from pbdn_pymc.estimators.encoding import TableEncoder
from pbdn_pymc.estimators.roles import Unused
from pbdn_pymc.network.anr import GrownNetwork, Layers
from pbdn_pymc.network.rows import Scaling

ESTIMATORS: dict[str, type] = {
    "ANRClassifier": ANRClassifier,
    "ANRRegressor": ANRRegressor,
}

SAVED_TYPES: dict[str, type] = ESTIMATORS | {
    "TableEncoder": TableEncoder,
    "NumberColumn": NumberColumn,
    "CategoryColumn": CategoryColumn,
    "Unused": Unused,
    "Scaling": Scaling,
    "GrownNetwork": GrownNetwork,
    "Layers": Layers,
}
