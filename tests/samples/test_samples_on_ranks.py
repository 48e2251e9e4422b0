from tests.samples import sample_rank_cases as cases
from tests.support import worlds

CASES = [
    cases.masks_and_padding_are_silent,
    cases.padding_as_large_as_the_data_needs_a_mask,
    cases.ranks_with_the_same_samples_are_told_so,
]


def test_on_two_ranks(tmp_path):
    assert worlds.run(2, CASES, tmp_path) == dict.fromkeys(CASES, "")
