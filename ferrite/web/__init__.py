"""The dashboard: an ASGI app with pages, a JSON API, `/healthz` and `/metrics`."""

try:
    from ferrite.web.app import dashboard
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"The dashboard needs {error.name}. Install the web extra: pip install 'ferrite-bus[web]'",
        name=error.name,
    ) from None

__all__ = ["dashboard"]
