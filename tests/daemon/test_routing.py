from datetime import date, datetime

import pytest

from harness.bench import PACS
from harness.images import film
from preread.config import Config, Rule
from preread.ledger.repairs import retry_jobs
from preread.routing import Origin, Router

NOW = datetime(2024, 5, 9, 12).timestamp()
RESEARCH = PACS.model_copy(update={"name": "research"})


def ruled(bench, reader, *rules):
    bench.now = NOW
    settings = {"rules": [Rule(name=f"r{number}", **rule) for number, rule in enumerate(rules)]}
    bench.restart(reader, destinations=(PACS, RESEARCH), settings=settings)


@pytest.mark.parametrize(
    ("condition", "matches"),
    [
        ({}, True),
        ({"senders": ["ct*", "CR?"], "modalities": ["cr"]}, True),
        ({"senders": ["CR1"], "modalities": ["DX"]}, False),
        ({"senders": ["CR"]}, False),
        ({"stations": ["icu [2]"]}, True),
        ({"older_than_days": 2}, True),
        ({"older_than_days": 3}, False),
    ],
)
def test_a_rule_matches_when_all_its_conditions_hold(condition, matches):
    router = Router(Config(data_dir=".", rules=[Rule(name="r", shadow=True, **condition)]))
    assert router.route(Origin("CR1", "ICU [2]", "CR", date(2024, 5, 6)), NOW).shadow == matches


def test_each_setting_comes_from_the_first_rule_that_gives_it(bench, reader):
    ruled(
        bench,
        reader,
        {"stations": ["ICU"], "priority": "urgent", "destinations": ["research"]},
        {"analyses": ["pleural_effusion"], "destinations": ["pacs"], "priority": "low"},
    )
    bench.work(film(SOPInstanceUID="1.2.3.8"), film(StationName="ICU", SeriesInstanceUID="1.2.3.5"))

    assert bench.column("SELECT job_id FROM results ORDER BY id") == [2, 1]
    assert bench.column("SELECT analysis FROM results") == ["pleural_effusion"] * 2
    assert [each.SourceImageSequence[0].ReferencedSOPInstanceUID for each in bench.deliver()[:1]] == [
        "1.2.3.8"
    ]
    assert len(bench.deliver("research")) == 3
    assert "By rule 'r0' and rule 'r1'" in bench.story("ACC-5512").series[1].why[0]


def test_an_old_study_stays_in_shadow_with_its_notice_and_one_without_a_date_does_not(bench, reader):
    ruled(bench, reader, {"older_than_days": 2, "shadow": True})
    bench.work(film(), film(SOPInstanceUID="1.2.3.8", PixelData=b"cut off!"))
    assert bench.column("SELECT status FROM results") == ["analysed", "analysed", "failed"]
    assert (bench.deliver(), bench.column("SELECT priority FROM jobs")) == ([], [3, 3])

    bench.work(film(SOPInstanceUID="1.2.3.9", SeriesInstanceUID="1.2.3.5", StudyDate=""))
    assert len(bench.deliver()) == 3


def test_what_a_rule_left_unread_is_explained_and_is_read_on_retry_once_the_rule_is_gone(bench, reader):
    ruled(bench, reader, {"analyses": []})
    bench.work(film())
    story = bench.story("acc-5512 ")
    assert (story.state, story.series[0].why[-1][:9], bench.deliver()) == ("not analysed", "Not read:", [])

    ruled(bench, reader)
    assert retry_jobs(bench.database, bench.arrivals.router, "ACC-5512", NOW, forced=False).jobs == 1
    bench.work()
    assert len(bench.deliver()) == 3


def test_a_correction_withdraws_the_old_result_even_if_no_analysis_is_left(bench, reader):
    ruled(bench, reader, {"senders": ["OTHER"], "analyses": []})
    bench.work(film())
    bench.work(film(PatientID="RIGHT"), sender="OTHER")
    assert (bench.column("SELECT DISTINCT state FROM results"), bench.deliver()) == (["withdrawn"], [])
