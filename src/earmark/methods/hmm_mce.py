"""`hmm-mce`: the two-state HMM, retrained along its Viterbi paths to make fewer errors."""

from earmark.methods.gmm_mce import GmmMce
from earmark.methods.hmm import Hmm


class HmmMce(GmmMce, Hmm):
    """`Hmm`'s model and search, with `GmmMce`'s training."""
