"""Another name for multiprocessing.process."""

import sys
from multiprocessing import process as _standard
from multiprocessing.process import *  # noqa: F403
from multiprocessing.process import __all__ as __all__

sys.modules[__name__] = _standard
