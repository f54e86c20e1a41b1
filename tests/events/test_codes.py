from condor_ledger.events.codes import hold_code_words


def test_every_defined_code_has_its_own_words():
    words = [hold_code_words(code, 0) for code in (*range(1, 50), *range(1000, 1038))]
    assert all(phrase and phrase[0].islower() for phrase in words)
    assert len(set(words)) == len(words)


def test_a_subcode_refines_the_words_only_where_htcondor_defines_it():
    assert hold_code_words(34, 102) == "used more memory than requested"
    assert hold_code_words(13, 2) == "input transfer failed: no such file or directory"
    assert hold_code_words(3, 2) == hold_code_words(3, None)


def test_absent_and_unknown_codes_have_no_words():
    assert [hold_code_words(code, 0) for code in (None, 0, 999, 5000)] == [None] * 4
