"""Entities with real Trainers, in one process and on two ranks."""

import pytest

from tests.entities import entity_cases as cases
from tests.support import worlds

CASES = [cases.ranks_add_up, cases.trainer_picks_by_entities, cases.lightning_logs_entities]


@pytest.mark.parametrize("case", CASES)
def test_in_one_process(case, tmp_path):
    case(0, 1, tmp_path)


def test_on_two_ranks(tmp_path):
    assert worlds.run(2, CASES, tmp_path) == dict.fromkeys(CASES, "")
