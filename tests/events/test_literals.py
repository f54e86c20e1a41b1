import pytest

from condor_ledger.events.literals import conceal, parse_literal
from tests.events.reading import ad, as_json, as_xml, only_event, record

CLAIM = "<192.0.2.2:9618>#1700000000#7#secret"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-3", -3),
        ("1.5E+03", 1500.0),
        ("9223372036854775808", 2.0**63),
        ("1e999", "1e999"),
        ("TRUE", True),
        ("undefined", None),
        ('"7"', "7"),
        (r'"say \"hi\""', 'say "hi"'),
        ('"C:\\new\\"', "C:\\new\\"),
        ('"a" + "b"', '"a" + "b"'),
        ("time()", "time()"),
        ("1_000", "1_000"),
    ],
)
def test_literals(text, value):
    assert parse_literal(text) == value
    assert type(parse_literal(text)) is type(value)


def test_only_claim_ids_are_concealed_and_they_stay_comparable():
    assert conceal("publicclaimid", CLAIM) == conceal("ClaimId", CLAIM) != conceal("ClaimId", CLAIM + "x")
    assert conceal("Owner", CLAIM) == CLAIM
    assert conceal("ClaimId", None) is None


@pytest.mark.parametrize(
    "log",
    [
        record(28, f'Job ad information event triggered.\nPublicClaimId = "{CLAIM}"'),
        record(28, f'Job ad information event triggered.\nSlot = [ ClaimId = "{CLAIM}" ]'),
        record(1, f'Job executing on host: <a>\n\tCLAIMID = "{CLAIM}"'),
        record(33, f'Changing job attribute ClaimId from "{CLAIM}" to "{CLAIM}"'),
        record(11, f'Job was unsuspended.\n\tClaimId = "{CLAIM}"'),
        record(104, f'Claimed\n  ClaimId = "{CLAIM}"'),
        as_json(ad(28, ClaimId=CLAIM)),
        as_json(ad(77, Slot={"ClaimId": CLAIM})),
        as_xml(ad(1, ExecuteProps={"PublicClaimId": CLAIM})),
        as_xml(ad(33, Attribute="ClaimId", Value=f'"{CLAIM}"')),
    ],
)
def test_no_event_holds_a_claim_id(log):
    shown = repr(only_event(log))
    assert "secret" not in shown
    assert conceal("ClaimId", CLAIM) in shown
