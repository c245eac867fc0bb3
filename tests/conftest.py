import os
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).with_name("system")))

# No test reads or fills the user's own cache.
_cache = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
os.environ["RASHER_CACHE_DIR"] = _cache.name
