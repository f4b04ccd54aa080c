"""The hashes of commands in .ninja_log: MurmurHash64A up to format 6, and rapidhash (version 1) in format 7."""

import struct

_MASK = (1 << 64) - 1
_MURMUR = 0xC6A4A7935BD1E995
_SECRETS = (0x2D358DCCAA6C78A5, 0x8BB84B93962EACC9, 0x4B33A62ED433D4A3)


def murmur(data: bytes) -> int:
    state = 0xDECAFBADDECAFBAD ^ (len(data) * _MURMUR & _MASK)
    count, rest = divmod(len(data), 8)
    for word in struct.unpack_from(f"<{count}Q", data):
        word = word * _MURMUR & _MASK
        state = (state ^ ((word ^ word >> 47) * _MURMUR)) * _MURMUR & _MASK
    if rest:
        state = (state ^ int.from_bytes(data[-rest:], "little")) * _MURMUR & _MASK
    state = (state ^ state >> 47) * _MURMUR & _MASK
    return state ^ state >> 47


def rapid(data: bytes) -> int:
    size = len(data)
    seed = 0xBDD89AA982704029
    seed ^= _fold(seed ^ _SECRETS[0], _SECRETS[1]) ^ size
    if size > 16:
        seed = _absorb(data, seed)
        left, right = struct.unpack_from("<2Q", data, size - 16)
    else:
        left, right = _short(data)
    product = (left ^ _SECRETS[1]) * (right ^ seed)
    return _fold(product & _MASK ^ _SECRETS[0] ^ size, product >> 64 ^ _SECRETS[1])


def _absorb(data: bytes, seed: int) -> int:
    position = 0
    if len(data) > 48:
        lanes = [seed] * 3
        position = len(data) // 48 * 48
        for number, (left, right) in enumerate(struct.iter_unpack("<2Q", data[:position])):
            lanes[number % 3] = _fold(left ^ _SECRETS[number % 3], right ^ lanes[number % 3])
        seed = lanes[0] ^ lanes[1] ^ lanes[2]
    for offset, secret in ((0, _SECRETS[1]), (16, 0)):
        if len(data) - position > offset + 16:
            left, right = struct.unpack_from("<2Q", data, position + offset)
            seed = _fold(left ^ _SECRETS[2], right ^ seed ^ secret)
    return seed


def _short(data: bytes) -> tuple[int, int]:
    size = len(data)
    if size < 4:
        return (data[0] << 56 | data[size >> 1] << 32 | data[-1] if data else 0), 0
    step = (size & 24) >> (size >> 3)
    words = [int.from_bytes(data[start : start + 4], "little") for start in (0, size - 4, step, size - 4 - step)]
    return words[0] << 32 | words[1], words[2] << 32 | words[3]


def _fold(left: int, right: int) -> int:
    product = left * right
    return product & _MASK ^ product >> 64
