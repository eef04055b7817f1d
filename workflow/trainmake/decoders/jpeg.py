"""Recovering JPEGs that have every pixel but no end marker, as some cameras write them."""

import re

_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_STARTS_OF_FRAME = (0xC0, 0xC1, 0xC2)
_START_OF_SCAN = 0xDA
_BETWEEN_SCANS = (0xC4, _START_OF_SCAN, 0xDB, 0xDD)
_END = b"\xff\xd9"
# A decoder that lacks data skips to the next restart marker, so noise follows each marker.
_NOISE = b"".join(bytes([*range(0xAA, 0, -1), 0xFF, 0xD0 + n % 8]) for n in range(9))


def endings(data: bytes) -> tuple[bytes, bytes]:
    """Return the JPEG ended with and without noise. The two decode alike only if no pixel is missing."""
    position, scanning, unsent = 2, False, set[tuple[int, int]]()
    while marker := _MARKER.search(data, position):
        if scanning and marker[0][1] not in _BETWEEN_SCANS:
            data = data[: marker.start()]
            break
        scanning |= marker[0][1] == _START_OF_SCAN
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        if scanning and position > len(data):
            data = data[: marker.start()]
            break
        header = data[marker.end() + 2 : position]
        if marker[0][1] in _STARTS_OF_FRAME:
            unsent = {(component, n) for component in header[6::3] for n in range(64)}
        elif marker[0][1] == _START_OF_SCAN and len(header) > 3 and not header[-1] & 15:
            unsent -= {(c, n) for c in header[1:-3:2] for n in range(header[-3], header[-2] + 1)}
    if unsent:  # a progressive file that ends between two scans decodes without an error
        raise OSError("some coefficients lack their last bits")
    data = data.rstrip(b"\xff")  # a trailing 0xFF would form a marker with the next byte
    return data + _END, data + _NOISE + _END
