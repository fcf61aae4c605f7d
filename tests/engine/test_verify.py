import pytest

from claude_cron.engine.steps.verify import gist_of_failure

NOISE = "coverage: a line of a long table\n" * 40


@pytest.mark.parametrize(
    "line",
    [
        "FAILED tests/test_cart.py::test_total - assert 3 == 4",
        "FAIL: test_total (tests.CartTest.test_total)",
        "--- FAIL: TestTotal (0.00s)",
        "test cart::total ... FAILED",
        "● cart › adds up",
        "FAIL cart.test.ts > cart > adds up",
        "not ok 3 adds up",
        "rspec ./spec/cart_spec.rb:4 # Cart adds up",
        "1) CartTest::testTotal",
        "CartTest > total() FAILED",
        "Failed Cart.Total [3 ms]",
    ],
)
def test_failing_test_is_named_however_much_follows(line):
    assert gist_of_failure(f"{NOISE}  \x1b[31m{line}\x1b[0m\r\n{NOISE}") == line


def test_many_failing_tests_are_counted():
    output = "".join(f"--- FAIL: Test{n}\n" for n in range(9))
    assert gist_of_failure(output).endswith("Test2, and 6 more")


def test_other_output_is_known_by_its_end():
    assert gist_of_failure(f"{NOISE}no such table").endswith("table no such table")
