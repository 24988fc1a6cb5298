from symexp.analysis.analyze import Analysis
from symexp.analysis.options import AnalysisOptions
from tests.support.results import episode, store

SYMPTOM = "of its budget is lost exploring"


def test_a_diagnosis_sends_what_the_lost_steps_say_from_the_headlines_to_the_details(cli):
    cli.run("-m", "env=low_hard,medium_easy", "seed=range(4)", "agent=llm", "model=simulated/forgetful", "workers=1")
    (symptom,) = [text for text in Analysis(AnalysisOptions()).headlines if SYMPTOM in text]

    assert cli("diagnose", "--steps", "60", "workers=1").code == 0

    analysis = Analysis(AnalysisOptions())
    assert any("the main cause is memory" in text for text in analysis.headlines)
    assert symptom not in analysis.headlines
    assert analysis.other_findings.count(symptom) == 1


def test_inspects_mock_is_marked_fitted_apart_and_not_set_beside_the_published_models(cli):
    store([episode("llm", model=model) for model in ("mockllm/walker", "openai/real")])
    analysis = Analysis(AnalysisOptions(labels={"mockllm/walker": "Ada"}))
    found = analysis.as_json()
    assert sorted(row["label"] for row in found["systems"]) == ["Ada (simulated)", "real"]
    assert [fit["family"] for fit in found["other_regressions"]] == ["simulated models"]
    assert [row["system"] for row in found["leaderboard"]] == ["llm openai/real default"]
    assert "says nothing about any real model" in analysis.common_terms
