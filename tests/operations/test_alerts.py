"""The shipped alert rules, evaluated by Prometheus's own tool on what `metrics` gives between runs."""

import shutil
import subprocess
import time
from urllib.request import urlopen

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

import fuzzydist
from fuzzydist import FuzzydistError
from fuzzydist.commands.jobs.applying import apply_log
from fuzzydist.commands.jobs.recorder import RunRecorder
from fuzzydist.review.job import ReviewedJob
from fuzzydist.settings import Settings
from tests.support.commands import finish, start
from tests.support.deployment import ROOT
from tests.support.nights import NightlyJob
from tests.support.servers import free_port, wait_until

pytestmark = pytest.mark.usefixtures("in_process")

RULES = ROOT / "deploy/prometheus/alerts.yaml"


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def assert_alerts(folder, text, hours, expected):
    """Have promtool check which alerts fire when the metrics have stayed the same for some hours."""
    series = []
    for sample in samples(text):
        # promtool's clock starts at 0.
        value = sample.value - time.time() if "timestamp" in sample.name and sample.value else sample.value
        series.append({"series": f'{sample.name}{{out="job"}}', "values": f"{value:.0f}+0x{hours * 15}"})
    firing = [{"labels": f'{{alertname="Fuzzydist{name}"}}', "value": 1} for name in expected]
    query = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": f"{hours}h"}
    test = {"interval": "4m", "input_series": series, "promql_expr_test": [query | {"exp_samples": firing}]}
    (folder / "test.yaml").write_text(yaml.dump({"rule_files": [str(RULES)], "tests": [test]}))
    done = subprocess.run(["promtool", "test", "rules", folder / "test.yaml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_each_alert_fires_between_runs_and_ends_with_its_cause(tmp_path):
    job = NightlyJob(tmp_path)

    def check(*expected, hours=1):
        fuzzydist.metrics(job.out, out=tmp_path / "job.prom")
        assert_alerts(tmp_path, (tmp_path / "job.prom").read_text(), hours, expected)

    assert_alerts(tmp_path, "", 1, ["MetricsMissing"])
    check("RecordsUnreadable")
    arguments = job.arguments()
    fuzzydist.index(arguments["input"], f"{job.out}/index", descriptor="vectors")
    RunRecorder(f"{job.out}/results").record_steps()  # a first run, under way
    check(hours=11)
    job.run()
    check(hours=26)
    check("NoRecentSuccess", hours=31)

    moved = job.misfile()
    job.add_photos(["tiger"], 40)
    with pytest.raises(FuzzydistError):
        job.run()
    check("RunFailed", "ModelHeldBack", "Drift")
    with pytest.raises(FuzzydistError, match=r"such as .*examples.csv#cat-"):
        apply_log(ReviewedJob.in_folder(job.out), {}, Settings.of())
    fuzzydist.rollback(job.out, fuzzydist.status(job.model).id)
    apply_log(ReviewedJob.in_folder(job.out), {}, Settings.of())
    check("RunFailed", "Drift")
    job.examples |= dict.fromkeys(moved, "cat")
    job.run()
    check("Drift")
    job.run(accept_drift=True)
    check()

    RunRecorder(f"{job.out}/results").record_steps()  # what a run leaves that is killed outright
    check()
    check("RunUnfinished", hours=13)


def test_the_metrics_are_served_as_they_are_at_each_request(place):
    job, port = NightlyJob(place), free_port()

    def served():
        try:
            with urlopen(f"http://127.0.0.1:{port}/metrics", timeout=30) as response:
                return {(each.name, each.labels["out"]): each.value for each in samples(response.read().decode())}
        except OSError:
            return None

    server = start("metrics", job.out, "--listen", f"127.0.0.1:{port}")
    try:
        wait_until(served, what="the metrics")
        assert served() == {("fuzzydist_records_readable", job.out): 0}
        job.run()
        assert served()["fuzzydist_last_run_processed_images", job.out] == 90
    finally:
        server.terminate()
        finish(server, 143)
