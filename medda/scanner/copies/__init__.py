"""Writing a corrupted copy of a case in its own format, which is the reverse of decoding it.

Each writer returns the digests from which the scanner drew, one for each volume of the case.
"""
