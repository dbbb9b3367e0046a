import pytest
from hypothesis import given
from hypothesis import strategies as st

from llm_health.text import elapsed, printable, printable_name, span


@given(st.text(), st.integers(10, 300))
def test_any_text_becomes_one_short_printable_line(text, limit):
    line = printable(text, limit)
    assert line.isprintable()
    assert len(line) <= limit


@pytest.mark.parametrize(
    "template",
    [
        "Authorization: Bearer {}",
        "Authorization: Basic {}",
        "invalid key sk-{}",
        "x-api-key: {}",
        '{{"api_key": "{}"}}',
        "password: {}",
        "token hf_{} has expired",
        "eyJ{}.payload.signature",
        "cannot fetch https://user:{}@models.example.com/weights",
        "GET https://models.example.com/weights?X-Amz-Signature={}&part=1",
    ],
)
def test_a_credential_is_cut_out(template):
    line = printable(template.format("s3cr3ts3cr3t"))
    assert "s3cr3t" not in line
    assert "[redacted]" in line


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0.25, "250ms"), (1.5, "1.5s"), (90, "90s"), (300, "5m"), (7200, "2h"), (3 * 86400, "3d")],
)
def test_a_span_is_in_the_unit_that_kubectl_would_pick(seconds, text):
    assert span(seconds) == text


@pytest.mark.parametrize(("seconds", "text"), [(-3, "1s"), (0, "1s"), (90, "90s")])
def test_an_age_is_never_finer_than_its_timestamp(seconds, text):
    assert elapsed(seconds) == text


@pytest.mark.parametrize("name", ["sk-learn-iris-v2", "asia-pacific-translator", "hf_embeddings_small"])
def test_a_name_is_never_taken_for_a_credential(name):
    url = f"https://user:secret@llm.example.com/llm/{name}?key=abc"
    assert printable_name(url) == f"https://[redacted]@llm.example.com/llm/{name}?key=[redacted]"
