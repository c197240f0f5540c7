"""How devices are numbered, and the key of one device's stretch of slots."""

import zlib

from hushwave_shared.arrays import Integers
from hushwave_shared.limits import STRETCH_SLOTS

# A device's hash group follows from its name, so it does not depend on the order of arrival.
GROUPS = 32
# Sums by device join the hash groups in twos: enough for a jackknife, and half as much to write.
DEVICE_GROUPS = 16

# A device's number is `hash group << ORDINAL_BITS | ordinal`, where ordinals count the devices of a
# hash group from 0. A row's key is `device number << STRETCH_BITS | stretch`. The highest stretches
# lie beyond MAX_INDEX and stay empty, so stepping back from a key never finds another device's row.
ORDINAL_BITS = 24
STRETCH_BITS = 34


def hash_group(name: bytes) -> int:
    """The group, from 0 to GROUPS - 1, of the device with this UTF-8 name."""
    return zlib.crc32(name) % GROUPS


def device_groups(devices: Integers) -> Integers:
    """The row of the sums by device to which each of these device numbers belongs."""
    groups: Integers = (devices >> ORDINAL_BITS) // (GROUPS // DEVICE_GROUPS)
    return groups


def ordinals_of(devices: Integers) -> Integers:
    ordinals: Integers = devices & (2**ORDINAL_BITS - 1)
    return ordinals


def stretch_keys(devices: Integers, stretches: Integers) -> Integers:
    """The row keys for these device numbers and stretches (index // STRETCH_SLOTS)."""
    return devices << STRETCH_BITS | stretches


def split_keys(keys: Integers) -> tuple[Integers, Integers]:
    """The device numbers and the stretches of these row keys."""
    return keys >> STRETCH_BITS, keys & (2**STRETCH_BITS - 1)


def stretches_within(max_lag: int) -> int:
    """How many stretches back a lag of `max_lag` slots can reach: 1 for 256, and 2 for 257."""
    return -(-max_lag // STRETCH_SLOTS)
