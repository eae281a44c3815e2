"""Serving the console's files, and its login. What it shows comes from the same routes as the CLI's."""

import hmac
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, Request
from fastapi.responses import JSONResponse, RedirectResponse, Response
from fastapi.staticfiles import StaticFiles

from ml_backend.project.services import Services
from ml_backend.web.refusals import refusal
from ml_backend.web.reviewers import Reviewer
from ml_backend.web.sessions import CONSOLE_PATH, SESSION_COOKIE, SESSION_SECONDS, Session, Sessions

FILE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class ConsoleFiles(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(FILE_HEADERS)
        return response


def add_console(app: FastAPI, services: Services, sessions: Sessions) -> None:
    @app.get("/")
    async def home() -> Response:
        return RedirectResponse(CONSOLE_PATH)

    @app.post(f"{CONSOLE_PATH}session")
    def log_in(request: Request, password: Annotated[str, Body()] = "", token: Annotated[str, Body()] = "") -> Response:
        """A manager gives the password, and an annotator their own token. A manager can add a token later."""
        cookie = request.cookies.get(SESSION_COOKIE, "")
        if token:
            earlier = sessions.find(cookie)
            session = Session(earlier is not None and earlier.is_manager, Reviewer(services, token.strip()))
        elif hmac.compare_digest(password.strip().encode(errors="replace"), services.environment.secret.encode()):
            session = Session(True, None)
        else:
            return refusal(401, "That is not the password. Whoever installed the backend has it.")
        sessions.end(cookie)
        reply, secure = JSONResponse(True), request.url.scheme == "https"
        reply.set_cookie(
            SESSION_COOKIE,
            sessions.start(session),
            SESSION_SECONDS,
            path=CONSOLE_PATH,
            secure=secure,
            httponly=True,
            samesite="strict",
        )
        return reply

    @app.delete(f"{CONSOLE_PATH}session")
    async def log_out(request: Request) -> Response:
        sessions.end(request.cookies.get(SESSION_COOKIE, ""))
        reply = JSONResponse(True)
        reply.delete_cookie(SESSION_COOKIE, path=CONSOLE_PATH)
        return reply

    app.mount(CONSOLE_PATH.rstrip("/"), ConsoleFiles(directory=Path(__file__).with_name("console"), html=True))
