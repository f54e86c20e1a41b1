"""Events as bytes: msgpack, compressed against a dictionary of what nearly every job's events hold."""

import threading
from collections.abc import Sequence

import msgspec
import zstandard

from condor_ledger.events.model import Event, LogEvent
from condor_ledger.record.observations import Acted, Checked, LeftQueue, Observed

_ENCODER = msgspec.msgpack.Encoder()
_DECODER = msgspec.msgpack.Decoder(list[LogEvent | Observed | LeftQueue | Acted | Checked])

# Part of the database's format: stored events cannot be read without these very bytes.
_DICTIONARY = (
    b"via condor_rm (by user \xabDAGNodeName\xb0CheckpointNumber\xadPublicClaimId\xa5Owner\xabJobUniverse\x05"
    b"\xabGlobalJobId\xabTimeExecute\xacTimeSlotBusy\xa4Mips\xb0CondorScratchDir/var/lib/condor/execute/dir_"
    b"\xa4Cpus\x01\xa4Disk\xa4GPUs\x00\xa6KFlops\xa6Memory\xcd\x08\x00slot1_"
    b":9618?addrs=-9618&alias=&noUDP&sock=schedd_&noUDP&sock=startd_\xc0\xc0\xc0\x90"
)
_WORTH_COMPRESSING = 160


class _Codec(threading.local):
    def __init__(self) -> None:
        dictionary = zstandard.ZstdCompressionDict(_DICTIONARY, zstandard.DICT_TYPE_RAWCONTENT)
        self.compress = zstandard.ZstdCompressor(level=-1, dict_data=dictionary).compress
        self.decompress = zstandard.ZstdDecompressor(dict_data=dictionary).decompress


_CODEC = _Codec()


def pack(events: Sequence[Event]) -> bytes:
    plain = _ENCODER.encode(events)
    return plain if len(plain) < _WORTH_COMPRESSING else _CODEC.compress(plain)


def unpack(blob: bytes) -> Sequence[Event]:
    """No events at all if the bytes are not what `pack` makes."""
    compressed = blob.startswith(zstandard.FRAME_HEADER)  # no msgpack array starts so
    try:
        events: Sequence[Event] = _DECODER.decode(_CODEC.decompress(blob) if compressed else blob)
    except (msgspec.DecodeError, zstandard.ZstdError, ValueError, OverflowError, MemoryError):
        return ()
    return events
