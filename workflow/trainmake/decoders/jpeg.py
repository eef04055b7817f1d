"""JPEGs that have every pixel and no end marker, as some cameras write them."""

import re

_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_START_OF_SCAN = 0xDA
_BETWEEN_SCANS = (0xC4, _START_OF_SCAN, 0xDB, 0xDD)
_END = b"\xff\xd9"
# A decoder that is short of data skips to the next restart marker, so each one has noise after it.
_NOISE = b"".join(bytes([*range(0xAA, 0, -1), 0xFF, 0xD0 + n % 8]) for n in range(9))


def endings(data: bytes) -> tuple[bytes, bytes]:
    """The file without its trailer, ended in two ways. They decode alike only if no pixel is lacking."""
    position, scanning = 2, False
    while marker := _MARKER.search(data, position):
        if scanning and marker[0][1] not in _BETWEEN_SCANS:
            data = data[: marker.start()]
            break
        scanning |= marker[0][1] == _START_OF_SCAN
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        if scanning and position > len(data):
            data = data[: marker.start()]
    data = data.rstrip(b"\xff")  # it would make a marker of what follows
    return data + _END, data + _NOISE + _END
