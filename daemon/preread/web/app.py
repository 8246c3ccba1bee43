"""All that the web port serves."""

from typing import TYPE_CHECKING

from fastapi import FastAPI

from preread.console.app import console
from preread.ledger.database import LEDGER, Database
from preread.web.context import Context
from preread.web.monitoring import monitoring
from preread.web.stow import stow

if TYPE_CHECKING:
    from preread.gateway import Gateway


def application(gateway: "Gateway") -> FastAPI:
    # A connection of its own, so that no page holds intake up.
    context = Context(gateway, Database(gateway.config.data_dir / LEDGER))
    app = FastAPI(openapi_url=None)
    app.include_router(monitoring(context))
    app.include_router(stow(gateway.receiver))
    if gateway.config.web.console:
        app.mount("/", console(context))
    return app
