"""Addresses of pages. All are relative, so they also hold behind a proxy that adds a path prefix."""

from urllib.parse import quote, urlencode

from multidict import MultiMapping


class Links:
    def __init__(self, raw_path: str, query: MultiMapping[str]) -> None:
        self._root = "../" * (raw_path.count("/") - 1) or "./"
        self._query = query

    def to(self, path: str, **parameters: object) -> str:
        return self._root + path + _query_string(list(parameters.items()))

    def job(self, name: str, attempt: int | None = None) -> str:
        page = self.to(f"jobs/{_segment(name)}", attempt=attempt)
        return page if attempt is None else f"{page}#attempt-{attempt}"

    def host(self, name: str) -> str:
        return self._named("host", name)

    def owner(self, name: str) -> str:
        return self._named("owner", name)

    def changed(self, **parameters: object) -> str:
        """This page with other values for some parameters; None drops one."""
        kept: list[tuple[str, object]] = [pair for pair in self._query.items() if pair[0] not in parameters]
        return _query_string([*kept, *parameters.items()]) or "?"

    def same_query(self, path: str) -> str:
        pairs: list[tuple[str, object]] = [(n, v) for n, v in self._query.items() if v and n != "cursor"]
        return self._root + path + _query_string(pairs)

    def _named(self, kind: str, name: str) -> str:
        if name in (".", ".."):  # a browser resolves these, however they are escaped
            return self.to("jobs", **{kind: name})
        return self.to(f"{kind}s/{_segment(name)}")


def _segment(text: str) -> str:
    return quote(text, safe="", errors="replace")


def _query_string(pairs: list[tuple[str, object]]) -> str:
    given = [(name, str(value)) for name, value in pairs if value is not None]
    return f"?{urlencode(given, errors='replace')}" if given else ""
