"""What an error of the API means for a run."""

import re

from claude_cron.claude.turn_facts import ApiError
from claude_cron.claude.usage_limits import is_usage_limit, limited_model, reset_time
from claude_cron.model.outcome import Cause, Verdict
from claude_cron.model.text import one_line
from claude_cron.model.times import format_moment

_ACCOUNT_KINDS = "account_on_hold", "oauth_org_not_allowed", "verification_required"
_ACCOUNT_WORDS = r"(?i)account is on hold|organization has (been )?disabled|disabled organization"
_SIGN_IN_KINDS = "authentication_failed", "cloud_credential_error"
_OUTAGE_KINDS = "server_error", "overloaded", "rate_limit"
_OUTAGE_WORDS = (
    r"API Error: (5\d\d|Unable to connect|Connection|API returned an empty or malformed response)"
    r"|Request timed out"
)
_NEEDS_CREDITS = r"(?i)(usage credits|extra usage) (is |are )?required|requires usage credits"


def explain(error: ApiError, now: float) -> Verdict:
    message = one_line(error.message or error.kind, 300)
    if error.kind in _ACCOUNT_KINDS or re.search(_ACCOUNT_WORDS, message):
        remedy = "signing in again will not help; see to the account itself"
        return Verdict(Cause.ACCOUNT, f"{message.rstrip('.')}; {remedy}")
    if error.kind in _SIGN_IN_KINDS or error.status == 401:
        remedy = "run `claude auth login`, or check the API key"
        return Verdict(Cause.SIGNED_OUT, f"{message}; {remedy}")
    if error.kind == "billing_error":
        return Verdict(Cause.NO_CREDIT, f"{message}; add credit to the account")
    # This comes as a rate limit, but no wait ends it.
    if error.code.endswith("credits_required") or re.search(_NEEDS_CREDITS, message):
        return Verdict(Cause.API_ERROR, f"{message}; choose a model that the plan includes")
    if error.kind == "rate_limit" and (error.resets_at or is_usage_limit(message)):
        return _usage_limit(error, message, now)
    if error.kind in _OUTAGE_KINDS or error.code == "unexpected_response" or is_outage(message):
        return Verdict(Cause.OUTAGE, f"{message.rstrip('.')}; try again later")
    return Verdict(Cause.API_ERROR, message)


def is_outage(message: str) -> bool:
    return bool(re.search(_OUTAGE_WORDS, message))


def _usage_limit(error: ApiError, message: str, now: float) -> Verdict:
    resets_at = error.resets_at or reset_time(message, now)
    remedy = f"wait until {format_moment(resets_at, now)}" if resets_at else "try again later"
    model = limited_model(f"{error.limited_model} limit" if error.limited_model else message)
    cause = Cause.MODEL_LIMIT if model else Cause.USAGE_LIMIT
    return Verdict(cause, f"{message}; {remedy}", resets_at=resets_at, limited_model=model)
