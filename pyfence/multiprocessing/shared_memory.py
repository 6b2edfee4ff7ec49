"""Another name for multiprocessing.shared_memory."""

import sys
from multiprocessing import shared_memory as _standard
from multiprocessing.shared_memory import *  # noqa: F403
from multiprocessing.shared_memory import __all__ as __all__

sys.modules[__name__] = _standard
