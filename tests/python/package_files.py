"""Reads .sartor files by docs/formats.md alone."""

import re
import struct
import subprocess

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


def disassembled(package, cpu):
    """The code of the package at this path, as text."""
    image, wrapped = package.with_suffix(".image"), package.with_suffix(".o")
    image.write_bytes(first_image(package.read_bytes()))
    is_arm = cpu.startswith("aarch64")
    form = "elf64-littleaarch64" if is_arm else "elf64-x86-64"
    subprocess.run(["llvm-objcopy-22", "-I", "binary", "-O", form, image, wrapped], check=True)
    flags = ["-D", "-j.data", "--no-show-raw-insn", f"--triple={'aarch64' if is_arm else 'x86_64'}"]
    return subprocess.check_output(["llvm-objdump-22", *flags, wrapped], text=True)


def innermost_loops(package, cpu):
    """The instructions from each backward branch's target up to it, where no other branch is."""
    block = []
    for address, text in re.findall(r"^ *(\w+):\s+(.*)$", disassembled(package, cpu), re.M):
        block.append((int(address, 16), text))
        if branch := re.match(r"(?:j\w+|b\.\w+|b|[ct]bn?z)\s.*0x(\w+) <", text):
            if block[0][0] <= int(branch[1], 16) <= block[-1][0]:
                yield [text for at, text in block if at >= int(branch[1], 16)]
            block = []
