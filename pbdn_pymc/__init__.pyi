from . import plots as plots
from .datasets import two_spirals as two_spirals
from .diagnosis.convergence import ChainWarning as ChainWarning
from .diagnosis.convergence import TruncationWarning as TruncationWarning
from .diagnosis.results import diagnostics as diagnostics
from .diagnosis.results import relabel as relabel
from .estimators.anr import ANRClassifier as ANRClassifier
from .estimators.anr import ANRRegressor as ANRRegressor
from .estimators.classifier import PBDNClassifier as PBDNClassifier
from .estimators.saving import load as load
from .estimators.saving import save as save
from .model.anr import anr_model as anr_model
from .model.distributions import BernoulliPoisson as BernoulliPoisson
from .model.prior import Prior as Prior

# The declarations come through `sampling.steps`, whose import registers the steps with `pm.sample`.
from .sampling.steps import CRTStep as CRTStep
from .sampling.steps import Gibbs as Gibbs
from .sampling.steps import PolyaGammaStep as PolyaGammaStep
from .sampling.steps import ishm as ishm
from .sampling.steps import ishm_model as ishm_model
