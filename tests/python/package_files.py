"""Reads .sartor files by docs/formats.md alone."""

import struct

import xxhash
from flatbuffers import number_types
from flatbuffers.table import Table

HEADER = struct.Struct("<8s4Q")
BLOCK = 2 << 20


def checksum(covered):
    blocks = [covered[i : i + BLOCK] for i in range(0, len(covered), BLOCK)]
    hashes = b"".join(struct.pack("<Q", xxhash.xxh3_64_intdigest(block)) for block in blocks)
    return struct.pack("<Q", xxhash.xxh3_64_intdigest(hashes))


def resealed(package):
    return package[:-8] + checksum(package[:-8])


def first_entry(table, field):
    return Table(table.Bytes, table.Indirect(table.Vector(table.Offset(4 + 2 * field))))


def first_image(package):
    """The code of the first variant of the first function, for the first CPU."""
    *_, start, size = HEADER.unpack_from(package)
    index = package[start : start + size]
    root = Table(index, Table(index, 0).Get(number_types.UOffsetTFlags, 0))
    executable = first_entry(first_entry(first_entry(root, 2), 4), 4)
    offset, size = struct.unpack_from("<2Q", index, executable.Pos + executable.Offset(6))
    return package[offset : offset + size]
