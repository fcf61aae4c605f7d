"""Public holidays, for `skip_holidays`."""

from datetime import datetime

from claude_cron.model.errors import UserError
from claude_cron.model.job import Job


def holiday_at(job: Job, moment: float) -> str | None:
    """The name of the holiday on that day in the job's region and time zone, if any."""
    if not job.skip_holidays:
        return None
    from holidays import country_holidays  # far too large for the daemon

    country, _, part = job.skip_holidays.partition("-")
    try:
        calendar = country_holidays(country, part or None)
    except NotImplementedError:
        unknown = f"`skip_holidays` knows no region {job.skip_holidays}"
        raise UserError(f"{unknown}; write it like US, GB or DE-BY") from None
    name: str | None = calendar.get(datetime.fromtimestamp(moment, job.zone).date())
    return name
