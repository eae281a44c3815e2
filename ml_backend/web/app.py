from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response

from aicl.errors import AiclError
from ml_backend.project.pool_questions import Pools
from ml_backend.project.services import Services
from ml_backend.web.api import api_routes
from ml_backend.web.console_routes import add_console
from ml_backend.web.grid_routes import grid_routes
from ml_backend.web.guard import Guard
from ml_backend.web.insight_routes import insight_routes
from ml_backend.web.metrics import metrics_routes
from ml_backend.web.panel_routes import panel_routes
from ml_backend.web.pictures import picture_routes
from ml_backend.web.protocol import protocol_routes
from ml_backend.web.refusals import refusal
from ml_backend.web.reviewers import NotAllowed
from ml_backend.web.sessions import CONSOLE_PATH, GRID_PATH, Sessions
from ml_backend.web.transfer_routes import transfer_routes


def create_app(services: Services, pools: Pools) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.include_router(protocol_routes(services))
    app.include_router(metrics_routes(services.store))
    # The console has the same routes under its own path, so that its cookie goes nowhere else on the host.
    for prefix in ("/api/projects", f"{CONSOLE_PATH}api/projects"):
        app.include_router(insight_routes(services, pools), prefix=prefix)
        app.include_router(api_routes(services), prefix=prefix)
        app.include_router(picture_routes(services), prefix=prefix)
        app.include_router(transfer_routes(services, pools), prefix=prefix)
    app.include_router(grid_routes(services, pools), prefix=GRID_PATH)
    app.include_router(panel_routes(services))
    sessions = Sessions()
    add_console(app, services, sessions)
    app.add_middleware(Guard, secret=services.environment.secret, sessions=sessions)

    @app.exception_handler(AiclError)
    def explain(_request: Request, error: AiclError) -> Response:
        return refusal(403 if isinstance(error, NotAllowed) else 400, services.environment.redact(str(error)))

    @app.exception_handler(RequestValidationError)
    def explain_without_echo(_request: Request, error: RequestValidationError) -> Response:
        # FastAPI's own reply would repeat the body, which holds Label Studio's token.
        problem = error.errors()[0]
        return refusal(
            422, f"Correct the request's {'.'.join(map(str, problem['loc'][1:])) or 'body'}: {problem['msg']}."
        )

    return app
