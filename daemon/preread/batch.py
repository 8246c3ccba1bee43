"""Analyse files without the daemon."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any

from preread.examination import Examination, examine
from preread.inputs import Input
from preread.results.summary import summarise
from preread_inference.errors import unexpected
from preread_inference.findings import Reading
from preread_inference.reader import Reader

Line = dict[str, Any]


def analyse_all(
    inputs: Sequence[Input], reader: Reader, out: Path | None, threads: int
) -> Iterator[list[Line]]:
    """The lines of each input, in order. Decoders and ONNX Runtime free the GIL, so threads suffice."""
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[list[Line]]] = deque()
        for each in inputs:
            running.append(pool.submit(_analyse, each, reader, out))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def _analyse(source: Input, reader: Reader, out: Path | None) -> list[Line]:
    header, path = source.header, source.paths[0]
    about: Line = {"series_uid": (header and header.series_uid) or None, "path": str(path)}
    if source.is_series:
        about["instances"] = len(source.paths)
    else:
        about["sop_instance_uid"] = (header and header.sop_instance_uid) or None
    examination = examine(source.paths, reader)
    try:
        return [
            about | summarise(reading) | _save(reading, examination, out) for reading in examination.readings
        ]
    except OSError:
        raise
    except Exception as error:
        return [about | summarise(Reading.failed(unexpected(error)))]


def _save(reading: Reading, examination: Examination, out: Path | None) -> Line:
    if out is None or examination.source is None or not reading.in_scope:
        return {}
    from preread.results.objects import build_objects  # highdicom is slow to import

    result = examination.result(reading)
    files = list(build_objects(result, examination.source, datetime.now()).items())
    paths = []
    for kind, content in files if result.analysed else files[:1]:
        paths.append(out / f"{result.identity.digest[:12]}-{reading.analysis or 'not_analysed'}-{kind}.dcm")
        paths[-1].write_bytes(content)
    return {"results": list(map(str, paths))}
