"""A report as one HTML page that loads nothing and runs nothing."""

import time

from jinja2 import Environment, PackageLoader, StrictUndefined

from claude_cron.model.metric import format_number
from claude_cron.model.text import count, printable
from claude_cron.model.times import format_duration, format_moment
from claude_cron.store.store import Store
from claude_cron.views.report import charts, tables
from claude_cron.views.report.figures import Report
from claude_cron.views.report.work import JobWork
from claude_cron.views.review import colour_of, tasks_in_words
from claude_cron.views.style import dollars

MOST_SETBACKS, MOST_ANSWERS, LONGEST_ANSWER = 50, 20, 20_000


def render(report: Report, work: list[JobWork], store: Store) -> str:
    templates = Environment(
        loader=PackageLoader("claude_cron.views.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "counted": count,
        "dollars": dollars,
        "duration": format_duration,
        "moment": lambda moment: format_moment(moment, report.until),
        "date": lambda moment: time.strftime("%a %Y-%m-%d %H:%M", time.localtime(moment)),
        "number": format_number,
        "colour": colour_of,
        "tasks_in_words": tasks_in_words,
        "grouped": "{:,}".format,
    }
    # Were the period much longer than the history, all runs would be squeezed into one end.
    first = min((run.started_at for run in report.total.records), default=report.since)
    start = max(report.since, first - max((report.until - first) / 20, 60))
    return templates.get_template("page.html").render(
        report=report,
        ticks=charts.ticks(start, report.until),
        lanes={
            name: charts.lane(job.records, start, report.until) for name, job in report.jobs.items()
        },
        token_charts={
            name: chart
            for name, job in report.jobs.items()
            if (chart := charts.token_chart(job.runs))
        },
        work=[(each, each.diffs(store), charts.metric_chart(each.work)) for each in work],
        setbacks=tables.setback_table(report, MOST_SETBACKS),
        endings=tables.ending_table(report.endings, report.until, MOST_SETBACKS),
        warnings=tables.warning_table(report, MOST_SETBACKS),
        jobs=tables.job_table(report),
        tools=tables.tool_table(report),
        most_answers=MOST_ANSWERS,
        longest_answer=LONGEST_ANSWER,
    )


def _shown(value: object) -> object:
    """Even `cat` on the page must be safe. Markup is a subclass of str, and has been seen to."""
    if type(value) is str:
        return printable(value)
    return round(value, 2) if isinstance(value, float) else value
