"""A reader that is slower than the run gets all of its output, and the run waits for it."""

import gzip
import os
import select
from subprocess import PIPE, STDOUT, Popen

import pytest

LINES = 3_000_000


def through_gzip(cron, **streams):
    with Popen(["gzip", "-9"], stdin=PIPE, stdout=PIPE) as reader:
        running = cron.start("exec", "numbers", stdout=reader.stdin, **streams)
        packed, _ = reader.communicate()
    assert running.wait().status == 0
    return gzip.decompress(packed).decode().splitlines()


def is_all_numbers(lines):
    return lines == [str(number) for number in range(1, LINES + 1)]


@pytest.mark.parametrize("rest", ["", "| tee /dev/stderr"], ids=["stdout", "stderr too"])
def test_gets_every_line(cron, rest):
    cron.job("numbers", f"seq {LINES} {rest}")
    assert is_all_numbers(through_gzip(cron))


def test_of_both_streams_gets_them_in_order(cron):
    cron.job("numbers", f"seq {LINES}")
    _, started, *numbers, ended = through_gzip(cron, stderr=STDOUT)
    assert "run 1 started" in started and "run 1 ok" in ended
    assert is_all_numbers(numbers)


def test_that_reads_nothing_does_not_hold_up_a_stop(cron):
    cron.job("endless", "yes")
    reader, writer = os.pipe()
    with open(reader), open(writer, "w"):
        running = cron.start("exec", "endless", stdout=writer)
        running.expect(lambda: not select.select([], [writer], [], 0)[1])
        running.stop()
    assert (cron.outcomes(), cron.processes()) == (["stopped"], [])


def test_holds_the_script_back_so_that_no_output_piles_up(cron, home):
    megabyte, total = 1 << 20, 40
    count = "printf . >> written"
    cron.job("much", f"for _ in $(seq {total}); do yes | head -c {megabyte}; {count}; done")
    written = home.write("project/written", "")
    process = cron.start("exec", "much", stdout=PIPE).process
    read = ahead = 0
    with process.stdout as output:
        while piece := output.read(512):
            read += len(piece)
            ahead = max(ahead, written.stat().st_size * megabyte - read)
    assert (read, process.wait()) == (total * megabyte, 0)
    assert ahead < 2 * megabyte
