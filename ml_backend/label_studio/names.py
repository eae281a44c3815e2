"""The names and settings by which Label Studio knows this backend."""

MODEL_VERSION = "aicl"
# A prediction is never deleted. Under this version it is out of the labelling queue.
WITHDRAWN_VERSION = f"{MODEL_VERSION}-withdrawn"
OUR_VERSIONS = (MODEL_VERSION, WITHDRAWN_VERSION)
# Unlike the version, so that the labelling stream shows stored predictions and never waits for the backend.
BACKEND_TITLE = "AICL pre-annotation"
# With these, "Label All Tasks" shows our predictions and serves the lowest score first. One must exist already.
OUR_ORDER = {"sampling": "Uncertainty sampling", "model_version": MODEL_VERSION, "show_collab_predictions": True}
RANKED_TAB = "Picks first"
