"""A forge's REST API, with time-outs, bounded retries, and a token that stays on one host."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import TypeVar

import httpx
import msgspec

from sizer._version import __version__
from sizer.model.errors import SizerError

TIMEOUT = 30.0
MAX_RETRIES = 5  # for all requests together
MAX_WAIT = 300.0  # likewise, in seconds
MAX_PAGES = 200
MAX_REDIRECTS = 5
MAX_REPLY = 128 << 20
_UNSTATED_LIMIT_WAIT = 60.0  # what GitHub asks for when it names no time

T = TypeVar("T")


class Refused(SizerError):
    """The forge said no, and would say so again."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Transient(SizerError):
    """Worth another try. A write may or may not have taken effect."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


@dataclass(frozen=True)
class _Reply:
    request: str
    response: httpx.Response
    content: bytes

    def decoded(self, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(self.content, type=shape)
        except (ValueError, RecursionError, msgspec.DecodeError):
            raise SizerError(
                f"the reply to {self.request} is not what the forge's API gives",
                "Check the API's address in GITHUB_API_URL or CI_API_V4_URL.",
            ) from None


class Api:
    def __init__(
        self, url: httpx.URL, token: str, headers: Mapping[str, str], say: Callable[[str], None]
    ) -> None:
        self._root = str(url).rstrip("/")
        self._origin = _origin(url)
        self._token = token
        self._say = say
        self._retries = 0
        self._waited = 0.0
        own = {"Authorization": f"Bearer {token}", "User-Agent": f"sizer/{__version__}"}
        try:
            self._client = httpx.Client(headers={**headers, **own}, timeout=TIMEOUT)
        except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
            raise SizerError(
                f"HTTP cannot be set up ({type(error).__name__})",
                "Check SSL_CERT_FILE and the proxy variables.",
            ) from None

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, shape: type[T]) -> T:
        return self._read(httpx.URL(self._root + path)).decoded(shape)

    def pages(self, path: str, shape: type[list[T]], **query: str) -> Iterator[T]:
        url = httpx.URL(self._root + path, params={**query, "per_page": "100"})
        for _ in range(MAX_PAGES):
            reply = self._read(url)
            yield from reply.decoded(shape)
            if not (following := _next_page(reply.response)):
                return
            url = url.copy_merge_params(following)
        raise SizerError(f"{url.path} has more than {MAX_PAGES} pages, the limit for a list")

    def write(self, method: str, path: str, body: str | None = None) -> None:
        """One try. On Transient, the caller must look again before it writes again."""
        self._send(method, httpx.URL(self._root + path), None if body is None else {"body": body})

    def pause(self, failure: Transient) -> None:
        """Wait for the next try, or give up."""
        wait = 2.0**self._retries / 2 if failure.wait is None else failure.wait
        if self._retries == MAX_RETRIES:
            message = f"{failure.message}; gave up after {MAX_RETRIES} retries"
            raise SizerError(message, "Check the API's address, or run the job again later.")
        if self._waited + wait > MAX_WAIT:
            message = f"{failure.message}; the limit is lifted in {wait:,.0f} s"
            raise SizerError(message, "Run the job again then.")
        self._retries += 1
        self._waited += wait
        self._say(f"note: {failure.message}; trying again in {wait:.1f} s")
        time.sleep(wait)

    def _read(self, url: httpx.URL) -> _Reply:
        while True:
            try:
                return self._send("GET", url)
            except Transient as failure:
                self.pause(failure)

    def _send(self, method: str, url: httpx.URL, payload: object = None) -> _Reply:
        request = f"{method} {url.host}{url.path}"
        for _ in range(MAX_REDIRECTS + 1):
            reply = self._exchange(request, method, url, payload)
            if reply.response.next_request is None:
                return self._accepted(reply)
            # A renamed repository redirects. The method is kept, or a write would become a read.
            url = reply.response.next_request.url
            if _origin(url) != self._origin:
                raise SizerError(
                    f"{request} is redirected to another host, which does not get the token",
                    "Put the API's final address in GITHUB_API_URL or CI_API_V4_URL.",
                )
        raise SizerError(f"{request} is redirected more than {MAX_REDIRECTS} times")

    def _exchange(self, request: str, method: str, url: httpx.URL, payload: object) -> _Reply:
        # httpx times each read, so a reply that trickles in needs a deadline of its own.
        deadline = time.monotonic() + 4 * TIMEOUT
        content = bytearray()
        try:
            with self._client.stream(method, url, json=payload) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > MAX_REPLY:
                        raise SizerError(f"the reply to {request} is too large")
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("timed out")
        except httpx.HTTPError as error:
            cause = self._quoted(str(error) or type(error).__name__)
            raise Transient(f"{request} got no answer: {cause}") from None
        return _Reply(request, response, bytes(content))

    def _accepted(self, reply: _Reply) -> _Reply:
        status = reply.response.status_code
        if reply.response.is_success:
            return reply
        reason = _reason(reply)
        message = f"{reply.request} answered {status}: {self._quoted(reason)}"
        wait = _stated_wait(reply.response.headers)
        if status == 429 or (status == 403 and (wait or "rate limit" in reason.lower())):
            raise Transient(message, wait or _UNSTATED_LIMIT_WAIT)
        if status >= 500 or status == 408:
            raise Transient(message, wait)
        raise Refused(message, status)

    def _quoted(self, text: str) -> str:
        """A server's or proxy's words may repeat the request's headers."""
        return " ".join(text.replace(self._token, "***").split())[:200]


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _next_page(response: httpx.Response) -> httpx.QueryParams:
    """Only the link's query is used: its host may be a proxy's, or anybody's."""
    if link := response.links.get("next"):
        return httpx.QueryParams(link["url"].partition("?")[2])
    page = response.headers.get("x-next-page")
    return httpx.QueryParams({"page": page} if page else {})


def _reason(reply: _Reply) -> str:
    with suppress(ValueError, RecursionError, msgspec.DecodeError):
        fields = msgspec.json.decode(reply.content, type=dict[str, object])
        for name in ("message", "error_description", "error"):
            if fields.get(name):
                return str(fields[name])
    return reply.response.reason_phrase


def _stated_wait(headers: httpx.Headers) -> float | None:
    """Seconds, from Retry-After or from GitHub's or GitLab's reset time."""
    if (after := headers.get("retry-after", "")).isdecimal():
        return max(float(after), 0.1)
    until = _timestamp(after)
    for prefix in ("x-ratelimit-", "ratelimit-"):
        reset = headers.get(f"{prefix}reset", "")
        if until is None and headers.get(f"{prefix}remaining") == "0" and reset.isdecimal():
            until = float(reset)
    if until is None:
        return None
    # The server's clock decides, and the runner's may be off.
    return max(until - (_timestamp(headers.get("date", "")) or time.time()), 0) + 1


def _timestamp(date: str) -> float | None:
    try:
        return parsedate_to_datetime(date).timestamp()
    except (ValueError, OverflowError):
        return None
