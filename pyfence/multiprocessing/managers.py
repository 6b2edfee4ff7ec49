"""Another name for multiprocessing.managers."""

import sys
from multiprocessing import managers as _standard
from multiprocessing.managers import *  # noqa: F403
from multiprocessing.managers import __all__ as __all__

sys.modules[__name__] = _standard
