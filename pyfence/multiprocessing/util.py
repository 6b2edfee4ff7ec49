"""Another name for multiprocessing.util."""

import sys
from multiprocessing import util as _standard
from multiprocessing.util import *  # noqa: F403
from multiprocessing.util import __all__ as __all__

sys.modules[__name__] = _standard
