"""The tags of the canonical encoding, each with what its frame holds."""

NONE = b"n"
BOOL = b"?"
INT = b"i"  # signed, big-endian, of any size
FLOAT = b"f"
COMPLEX = b"c"
TEXT = b"s"
BYTES = b"y"
LIST = b"l"  # the items
TUPLE = b"t"
SET = b"e"  # the items, sorted by their encoding
DICT = b"d"  # key, value, key, value, ..., sorted by the keys' encoding
SCALAR = b"x"  # a numpy scalar: "dtype;shape;" and its little-endian bytes
ARRAY = b"a"  # the same for an array, in C order
OBJECTS = b"o"  # an array of Python objects: its shape, then the items
INSTANCE = b"I"  # the class's name, then a dict of attributes
NAME = b"N"  # a function, class, module or enum member, by name
BACK = b"r"  # a value that was met before, by its position in the walk
OPAQUE = b"q"  # a value that cannot be read, by the name of its type
LARGE_ARRAY = b"H"  # "dtype;shape;" and the SHA-256 of the bytes
LARGE = b"h"  # the SHA-256 of any other long encoding
SUMMED_ARRAY = b"M"  # the payload of a LARGE_ARRAY of floats, then sums over its parts that follow those floats

ARRAYS = frozenset({ARRAY, LARGE_ARRAY, SUMMED_ARRAY})
DIGESTS = frozenset({LARGE, LARGE_ARRAY, SUMMED_ARRAY})
