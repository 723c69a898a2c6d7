"""The kinds of twist: cases that the build derives from an exercise's own, for slips that any answer can have."""

# Right after a first call that differs in one argument, on the same instance.
KEPT = "kept"
# Other instances are made and used between this one's making and its use.
SHARED = "shared"
TRAIN = "train"
# These two have inputs that no author has seen.
ZERO, ONE = "zero", "one"
# The written cases drawn again, where their results could fit a known mistake by chance. They decide only its name.
FRESH = "fresh"
# One of the other calls. Nothing that it gives is judged.
REHEARSAL = "rehearsal"
