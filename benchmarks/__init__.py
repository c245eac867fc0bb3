"""Times Rasher beside CBQN, through their command lines. See README.md."""
