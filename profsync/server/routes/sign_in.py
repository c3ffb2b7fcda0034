"""Trades a token for a cookie, so that a browser never keeps the token itself."""

import re
from typing import Annotated
from urllib.parse import urlencode, urlsplit

from anyio import to_thread
from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse
from msgspec import structs

from profsync.bucket.tokens import Token
from profsync.errors import NeedsPersonError, ProfsyncError
from profsync.profiles.times import now
from profsync.server.answers import as_json
from profsync.server.callers import COOKIE, AnyCaller, authenticate, server_of
from profsync.server.problems import for_caller

router = APIRouter(tags=["Signing in"])

_LOCAL_ADDRESS = re.compile(r"/(?![/\\])[^\x00-\x1f]*")


@router.post("/sign-in", status_code=303)
async def sign_in(
    request: Request,
    token: Annotated[str, Form()] = "",
    next: Annotated[str, Form(description="The page to go on to, here or in the query.")] = "",
) -> Response:
    """Sets a cookie that lasts 12 hours, and no longer than the token."""
    _require_own_page(request)
    next = next or request.query_params.get("next", "/")
    following = next if _LOCAL_ADDRESS.fullmatch(next) else "/"
    try:
        caller = await authenticate(server_of(request), token)
        return await _start(request, caller.token, following)
    except ProfsyncError as error:
        if "text/html" not in request.headers.get("Accept", ""):
            raise
        request.state.code = code = for_caller(error, None).code
        return RedirectResponse(f"/sign-in?{urlencode({'error': code, 'next': following})}", 303)


@router.get("/sign-in/{code}", include_in_schema=False)
async def accept_invitation(request: Request, code: str) -> Response:
    """Signs in whoever opens the address that `profsync demo --serve` prints."""
    redeem = server_of(request).credentials.redeem
    _, token = await to_thread.run_sync(redeem, code, "invitation")
    return await _start(request, token, "/")


@router.post("/sign-out", status_code=204)
def sign_out(caller: AnyCaller, request: Request) -> Response:
    """Ends this sign-in, on every replica. The token stays."""
    if caller.csrf_token:
        caller.server.credentials.end(request.cookies[COOKIE])
    response = Response(status_code=204)
    response.delete_cookie(COOKIE, httponly=True)
    return response


@router.get("/v1/me")
async def who_am_i(caller: AnyCaller) -> Response:
    """The token that is asking, and its limits. With a cookie, changes need its `csrf_token`."""
    more = {"csrf_token": caller.csrf_token, "limits": caller.server.limits}
    return as_json(structs.asdict(caller.token) | more)


async def _start(request: Request, token: Token, following: str) -> Response:
    server = server_of(request)
    request.state.token = token
    server.changes.count(token.id)
    ticket, secret = await to_thread.run_sync(server.credentials.issue, token, "sign_in")
    response = RedirectResponse(following, 303)
    response.set_cookie(
        COOKIE,
        secret,
        max_age=int((ticket.expires_at - now()).total_seconds()) + 1,
        httponly=True,
        samesite="lax",
        secure="https" in (request.url.scheme, urlsplit(server.settings.public_url or "").scheme),
    )
    return response


def _require_own_page(request: Request) -> None:
    """Refuses a form from another site, which could sign its visitor in as somebody else.

    Programs send neither of the headers that browsers do, and pass.
    """
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    own = request.url.netloc, urlsplit(server_of(request).settings.public_url or "").netloc
    if site:
        is_own = site in ("same-origin", "none")
    else:
        is_own = origin is None or origin.partition("://")[2] in filter(None, own)
    if not is_own:
        cause = "This form was sent from another site."
        raise NeedsPersonError("csrf_refused", cause, "Sign in at this server's /sign-in.")
