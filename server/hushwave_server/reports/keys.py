"""How devices are numbered, and the key of one device's stretch of slots."""

import zlib

from hushwave_shared.arrays import Integers
from hushwave_shared.limits import STRETCH_SLOTS

# The jackknife leaves out one group at a time. A report's group is a fixed function of its
# device's name and its block of time, so that it does not depend on the order of arrival.
GROUPS = 32
GROUP_SLOTS = 1024

# A device's number is its hash group, then its place in that group. A row's key is its device's
# number, then its stretch; the last stretches are beyond MAX_INDEX, so no lag crosses devices.
PLACE_BITS = 24
STRETCH_BITS = 34


def hash_group(name: bytes) -> int:
    return zlib.crc32(name) % GROUPS


def stretch_keys(devices: Integers, stretches: Integers) -> Integers:
    return devices << STRETCH_BITS | stretches


def split_keys(keys: Integers) -> tuple[Integers, Integers]:
    """(device numbers, stretches)"""
    return keys >> STRETCH_BITS, keys & (2**STRETCH_BITS - 1)


def stretches_within(max_lag: int) -> int:
    return -(-max_lag // STRETCH_SLOTS)
