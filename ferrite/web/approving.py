"""Redeeming approval tokens. It is open to all, since the token is the authority.

Only a POST votes: mail scanners follow links, so a GET just shows the buttons.
"""

from fastapi import APIRouter, Request, Response

from ferrite.admin import Admin
from ferrite.features.workflows.approvals import Ballot
from ferrite.web.api import Strict
from ferrite.web.forms import parsed
from ferrite.web.rendering import render


class Vote(Strict):
    token: str
    approved: bool = True
    comment: str = ""


def add_routes(anyone: APIRouter, admin: Admin) -> None:
    async def cast(vote: Vote) -> Ballot:
        return await admin.runs.redeem(vote.token, approved=vote.approved, comment=vote.comment)

    @anyone.post("/api/approvals/redeem")
    async def redeem_approval(vote: Vote) -> Ballot:
        """Cast the token's one vote. An altered, expired or used token gets 403."""
        return await cast(vote)

    @anyone.get("/approve", include_in_schema=False)
    async def ask(request: Request, token: str) -> Response:
        # The server writes its access log from this scope, and the token is good for a vote.
        request.scope["query_string"] = b""
        ballot = await admin.runs.check(token)
        return render(request, "approve.html", ballot=ballot, token=token, vote=None)

    @anyone.post("/approve", include_in_schema=False)
    async def answer(request: Request) -> Response:
        vote = await parsed(request, Vote)
        return render(request, "approve.html", ballot=await cast(vote), vote=vote)
