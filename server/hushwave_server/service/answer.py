"""Answering a question about a stream, computing as seldom as its reports allow."""

from collections.abc import Callable
from functools import partial
from importlib import metadata
from typing import Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from hushwave_server.service.authorize import may_export
from hushwave_server.service.bounds import check_bounds, moved_bounds, moved_findings
from hushwave_server.service.cache import TaggedAnswer
from hushwave_server.service.selections import (
    check_apart,
    explain_empty,
    is_of_whole_stream,
    select_reports,
)
from hushwave_server.service.service import Service
from hushwave_server.storage import Store, StoredStream
from hushwave_server.storage.catalog.tokens import Holder
from hushwave_shared.queries import ComparisonQuery, SelectionQuery
from hushwave_shared.results import Answer

# Part of every tag, since another release may answer differently from the same reports.
_RELEASE = metadata.version("hushwave")

# Takes the reports of each of the query's selections, and then the query, which holds the options.
ComputeAnswer = Callable[..., Answer]


class AskedQuestion(NamedTuple):
    compute: ComputeAnswer
    query: SelectionQuery
    # Stands for both of the above in the cache, as b"get_estimate?max_lag=48" does.
    key: bytes
    encode: Callable[[Any], bytes]


class NotModified(NamedTuple):
    """The answer with this tag, which the caller already has, still stands."""

    etag: str


async def answer(
    service: Service, caller: Holder, stream_name: str, question: AskedQuestion, known_etags: str
) -> TaggedAnswer | NotModified:
    """Answer from the reports acknowledged so far. `caller` has been authorized for the query.

    An answer's tag changes with the stream's version. While the version stands, the only work is
    one small read of it. `known_etags` lists the tags of the answers that the caller holds.
    """
    has_grant = may_export(caller)

    async def answer_from(stream: StoredStream) -> TaggedAnswer | NotModified:
        # Callers with and without the export grant share no answer and no tag.
        key = b"%b %d %b" % (stream.id.encode(), has_grant, question.key)
        etag = _etag(key, await service.versions.fresh(stream))
        if etag in known_etags:
            return NotModified(etag)

        async def compute() -> TaggedAnswer:
            work = partial(_compute, service.store, stream, question, has_grant, key)
            is_whole = is_of_whole_stream(question.query, stream.parameters)
            return await service.lanes.run(stream.id, is_whole, work)

        return await service.answers.get(key, etag, compute)

    return await service.with_stream(stream_name, caller, answer_from)


def _compute(
    store: Store,
    stream: StoredStream,
    question: AskedQuestion,
    has_grant: bool,
    key: bytes,
) -> TaggedAnswer:
    query = question.query
    for part in query.parts():
        check_bounds(store, stream, part.bounds())
    with store.snapshot(stream) as snapshot:
        reports, *others = (
            select_reports(snapshot, part.selection(stream.parameters), has_grant, part.prefix)
            for part in query.parts()
        )
        if isinstance(query, ComparisonQuery):
            check_apart(snapshot, query)
        result = explain_empty(snapshot, query, question.compute(reports, *others, query))
    moved = moved_bounds(stream.parameters, query)
    findings = result.findings + moved_findings(stream.parameters, moved)
    result = result.model_copy(
        update={"pending": reports.pending, "findings": findings, "moved_bounds": moved}
    )
    # Tag with the version that was really read, which may be newer than the one first seen. If
    # reports were still waiting to be folded, use a tag that matches no version, so that the next
    # poll computes again and includes them.
    version = f"{reports.version} behind" if reports.pending else reports.version
    return TaggedAnswer(_etag(key, version), question.encode(result))


def _etag(key: bytes, version: str) -> str:
    digest = xxh3_128_hexdigest(f"{_RELEASE} {version} ".encode() + key)
    return f'"{digest}"'
