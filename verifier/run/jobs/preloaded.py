"""What the fork server imports for every job. None of it may open a device or start a thread."""

import gc

import opgauge.cli  # A job imports the main script again.
import opgauge.run.jobs.job  # noqa: F401
from opgauge.reference.ops.registry import import_bundled

import_bundled()
gc.freeze()  # A collection would touch every object, and so copy the pages that jobs share.
