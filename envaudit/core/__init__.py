"""Records, errors and the wire protocol. Standard library only, Python 3.9 onward."""
