"""One short visit in Firefox, behind nginx. The other tests use Chromium."""

from tests.dashboard.firefox import ARROW_RIGHT, ENTER, launch_firefox
from tests.dashboard.fleets import HOMES, SLOTS, WEEK
from tests.support.server import wait_until


def test_firefox_signs_in_draws_reads_a_point_and_drags(server, proxied_url, homes, tmp_path):
    with launch_firefox(tmp_path) as firefox:
        firefox.command("Navigate", url=f"{proxied_url}/#stream={homes.name}")
        firefox.type("[name=token]", server.admin_token + ENTER)
        firefox.expect_text("#tiles", f"{HOMES * SLOTS:,}")
        firefox.expect_text("#stream-facts", "1 Jan 2024 to 28 Jan 2024")
        drawn = "node.querySelectorAll('.plot:has(.trace)').length"
        wait_until(lambda: firefox.evaluate("#charts", drawn) == 6, "the charts")

        firefox.type("#autocorrelation .plot", ARROW_RIGHT)
        firefox.expect_text("#autocorrelation .readout", "Lag 30 min: 0.")
        firefox.drag("#dates .nsewdrag", 6.5 / 27, 13.5 / 27)
        firefox.expect_text("#tiles", f"{HOMES * WEEK:,}")
        firefox.expect_text("#connection", "Live")

        firefox.click("#sign-out")
        firefox.expect_text("main", "Where a token comes from")
        assert firefox.command("GetCurrentURL") == f"{proxied_url}/"
