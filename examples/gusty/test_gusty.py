import gusty

from envaudit.api import assert_replays


def test_it_replays():
    assert_replays(gusty.make_env)
