"""Methods put together from subsystems and a back end, the training of their models, and the answers they give."""
