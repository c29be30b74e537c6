"""The only classes that a model file can hold.

The keys are part of the file format. A class can be renamed or moved if its key stays, and can
gain a field that has a default.
"""

from pbdn_pymc.estimators.anr import ANRClassifier, ANRRegressor
from pbdn_pymc.estimators.classifier import PBDNClassifier
from pbdn_pymc.model.prior import Prior
from pbdn_pymc.network.anr import GrownNetwork, Layers
from pbdn_pymc.network.layers import Layer, Side
from pbdn_pymc.network.machine import Machine, Posterior
from pbdn_pymc.network.rows import Scaling
from pbdn_pymc.network.stack import Stack
from pbdn_pymc.tables.columns import CategoryColumn, NumberColumn
from pbdn_pymc.tables.encoding import TableEncoder
from pbdn_pymc.tables.roles import Unused

ESTIMATORS: dict[str, type] = {
    "PBDNClassifier": PBDNClassifier,
    "ANRClassifier": ANRClassifier,
    "ANRRegressor": ANRRegressor,
}

SAVED_TYPES: dict[str, type] = ESTIMATORS | {
    "TableEncoder": TableEncoder,
    "NumberColumn": NumberColumn,
    "CategoryColumn": CategoryColumn,
    "Unused": Unused,
    "Scaling": Scaling,
    "Prior": Prior,
    "Stack": Stack,
    "Layer": Layer,
    "Side": Side,
    "Machine": Machine,
    "Posterior": Posterior,
    "GrownNetwork": GrownNetwork,
    "Layers": Layers,
}
