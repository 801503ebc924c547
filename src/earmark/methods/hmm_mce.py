"""`hmm-mce`: the two-state HMM, retrained by MCE along its Viterbi paths (Wang and Fan, 2002, table 3)."""

from earmark.methods.gmm_mce import GmmMce
from earmark.methods.hmm import Hmm


class HmmMce(GmmMce, Hmm):
    """The classifier that has `Hmm`'s model and search, and `GmmMce`'s training."""
