"""Another name for multiprocessing.reduction."""

import sys
from multiprocessing import reduction as _standard
from multiprocessing.reduction import *  # noqa: F403
from multiprocessing.reduction import __all__ as __all__

sys.modules[__name__] = _standard
