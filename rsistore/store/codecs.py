"""How a frame's payload is made from a chunk, and back."""

import threading
from collections.abc import Callable, Container, Iterable
from functools import cached_property

import zstandard

PLAIN, ZSTD, WITH_DICTIONARY = 0, 1, 2

Compress = Callable[[bytes], tuple[int, bytes]]

_WORTH_COMPRESSING = 64


class Compressor(threading.local):
    """Gives a chunk's codec and payload. A zstd context is dear to make, and serves one thread."""

    def __init__(self, level: int, dictionary: bytes | None = None) -> None:
        self._level, self._dictionary = level, dictionary

    @cached_property
    def _context(self) -> zstandard.ZstdCompressor:
        shared = zstandard.ZstdCompressionDict(self._dictionary) if self._dictionary else None
        return zstandard.ZstdCompressor(self._level, shared)

    def __call__(self, chunk: bytes) -> tuple[int, bytes]:
        packed = self._context.compress(chunk) if len(chunk) >= _WORTH_COMPRESSING else chunk
        if len(packed) >= len(chunk):
            return PLAIN, chunk
        return WITH_DICTIONARY if self._dictionary else ZSTD, packed


compress_quickly: Compress = Compressor(1)


class Dictionaries(threading.local):
    """Expands the payloads of one pack. `read` gives its dictionaries, when the first is needed."""

    def __init__(self, read: Callable[[], Iterable[bytes]]) -> None:
        self._read = read
        self._without = zstandard.ZstdDecompressor()

    @cached_property
    def _by_number(self) -> dict[int, zstandard.ZstdDecompressor]:
        found = (zstandard.ZstdCompressionDict(data) for data in self._read())
        return {shared.dict_id(): zstandard.ZstdDecompressor(shared) for shared in found}

    def expand(self, codec: int, payload: bytes, sizes: Container[int]) -> bytes:
        """Raises ValueError unless the payload expands to one of `sizes`."""
        if codec != PLAIN:
            try:
                # zstandard allocates whatever size a frame declares, so look before expanding.
                declared = zstandard.get_frame_parameters(payload)
                if declared.content_size not in sizes:
                    raise ValueError("it declares a false length")
                context = self._without if codec == ZSTD else self._by_number.get(declared.dict_id)
                if context is None:
                    raise ValueError("its dictionary is missing")
                payload = context.decompress(payload, allow_extra_data=False)
            except zstandard.ZstdError as error:
                raise ValueError(error) from error
        if len(payload) not in sizes:
            raise ValueError("it declares a false length")
        return payload
