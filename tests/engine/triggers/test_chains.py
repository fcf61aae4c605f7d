"""`after` and its kin."""


def test_progress_survives_a_restart(cron):
    cron.job("build", "echo built")
    cron.job("lint", "echo clean")
    cron.job("ship", 'echo "$TRIGGERED_BY $PARENT_STATUS $PARENT_OUTPUT"', after=["build", "lint"])
    cron.job("tell", 'echo "$TRIGGERED_BY"', after_any=["build", "ship"])
    daemon = cron.daemon()
    cron.execute("build")
    daemon.expect(lambda: cron.outcomes("tell") == ["ok"])
    daemon.process.kill()
    daemon.wait()
    cron.execute("lint")
    assert cron.records("ship") == []

    daemon = cron.daemon()
    daemon.expect(lambda: cron.outcomes("tell") == ["ok"] * 2)
    cron.execute("build")  # both have to succeed anew
    daemon.expect(lambda: cron.outcomes("tell") == ["ok"] * 3)
    assert [run.answer for run in cron.records("ship")] == ["lint success clean"]
    assert [run.answer for run in cron.records("tell")] == ["build", "ship", "build"]


def test_only_the_last_failure_is_followed(cron):
    cron.job(
        "flaky",
        'echo "$RETRY_COUNT $PREVIOUS_EXIT_CODE"; exit 3',
        every="1h",
        start="0.01s",
        retries=1,
        retry_delay="0.01s",
    )
    cron.job("ship", "true", after="flaky")
    cron.job("alarm", 'echo "$PARENT_EXECUTION_ID $PARENT_EXIT_CODE"', after_failure="flaky")
    cron.daemon().expect(lambda: cron.outcomes("alarm"))
    _, last = cron.records("flaky")
    assert [run.answer for run in cron.records("alarm")] == [f"{last.id} 3"]
    assert (last.answer, cron.records("ship")) == ("1 3", [])


def test_cycles_and_unknown_names_fail_validate_and_stop_no_daemon(cron):
    cron.job("a", "true", after="b")
    cron.job("b", "true", after_any="a")
    cron.job("c", "true", after="nobody")
    cron.job("d", "true", skip_holidays="XX")
    done = cron("validate")
    assert (done.status, done.out) == (1, "0 valid, 4 invalid\n")
    assert "a.md:4: a → b → a is a cycle" in done.err
    assert "c.md:4: it follows nobody, but there is no such job" in done.err
    assert "d.md:4: `skip_holidays` knows no region XX" in done.err
    assert "is a cycle" in cron.daemon().err


def test_rm_leaves_no_chain_broken(cron):
    build = cron.job("build", "true")
    cron.job("deploy", "true", after="build")
    cron.job("mend", "true", after_failure=["build", "tell"])
    cron.job("tell", "true", after_any="build")
    refused = cron("rm", "build")
    assert (refused.status, build.exists()) == (2, True)
    assert "deploy cannot run without build" in refused.err
    cron("rm", "deploy")
    assert 'mend now has after_failure: ["tell"]' in cron("rm", "build").out
    assert cron("validate").out == "2 valid, 0 invalid\n"
