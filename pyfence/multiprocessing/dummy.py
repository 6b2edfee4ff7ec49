"""Another name for multiprocessing.dummy."""

import sys
from multiprocessing import dummy as _standard
from multiprocessing.dummy import *  # noqa: F403
from multiprocessing.dummy import __all__ as __all__

sys.modules[__name__] = _standard
