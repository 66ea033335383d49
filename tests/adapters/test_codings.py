import gzip
import zlib

import brotli
import pytest
import zstandard

from toolglass_adapters.wire.codings import UndecodableError, decode_body

COMPRESS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
}


@pytest.mark.parametrize("coding", COMPRESS)
def test_a_body_that_unpacks_past_the_limit_is_refused(coding):
    body, headers = COMPRESS[coding](b"0" * 3_000_000), [("content-encoding", coding)]
    assert decode_body(body, headers, limit=3_000_000) == b"0" * 3_000_000
    with pytest.raises(UndecodableError, match="unpacks"):
        decode_body(body, headers, limit=2**20)


def test_codings_are_undone_last_first_and_a_cut_body_gives_what_it_holds():
    assert decode_body(brotli.compress(gzip.compress(b"hi")), [("content-encoding", "GZIP, br")]) == b"hi"
    assert (
        decode_body((gzip.compress(b"one") + gzip.compress(b"two"))[:-8], [("content-encoding", "gzip")])
        == b"onetwo"
    )
