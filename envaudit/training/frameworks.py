"""What each framework calls its reward, episode length, throughput and success rate."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

KINDS = ("reward", "episode_length", "success_rate", "throughput")
SUCCESS_TAGS = ("Metrics/success_rate", "Episode/Metrics/success_rate")
SINGLE_EPISODES = ("charts/episodic_return", "charts/episodic_return-player0")
"""The other reward tags hold means."""
OWN_TIMES = ("envaudit/collection_seconds", "envaudit/learning_seconds")


@dataclass(frozen=True)
class Framework:
    """Of each kind's tags, the first that a log has is taken."""

    name: str
    reward: tuple[str, ...] = ()
    episode_length: tuple[str, ...] = ()
    throughput: tuple[str, ...] = ()
    success_rate: tuple[str, ...] = SUCCESS_TAGS
    collection: tuple[str, ...] = OWN_TIMES[:1]
    learning: tuple[str, ...] = OWN_TIMES[1:]
    """These two are the seconds of an iteration."""
    running_means: tuple[str, ...] = ()
    """The throughput tags whose every point is the mean since the start."""
    drops_nan: bool = False
    """It logs nothing in place of a NaN."""
    step_unit: str = "steps"
    """What the reward's step counts."""


def _tune(*names: str) -> tuple[str, ...]:
    return tuple(f"ray/tune/{part}{name}" for name in names for part in ("env_runners/", "", "sampler_results/"))


FRAMEWORKS = {
    framework.name: framework
    for framework in (
        Framework(
            "sb3",
            ("rollout/ep_rew_mean", "eval/mean_reward"),
            ("rollout/ep_len_mean", "eval/mean_ep_length"),
            ("envaudit/steps_per_second", "time/fps"),
            ("rollout/success_rate", "eval/success_rate", *SUCCESS_TAGS),
            running_means=("time/fps",),
        ),
        Framework(
            "cleanrl",
            ("charts/episodic_return", "charts/avg_episodic_return", "charts/episodic_return-player0"),
            ("charts/episodic_length", "charts/avg_episodic_length", "charts/episodic_length-player0"),
            ("charts/SPS",),
            running_means=("charts/SPS",),
        ),
        Framework(
            "rllib",
            _tune("episode_return_mean", "episode_reward_mean"),
            _tune("episode_len_mean"),
            _tune(
                "num_env_steps_sampled_lifetime_throughput",
                "num_env_steps_sampled_lifetime_throughput/throughput_since_last_reduce",
                "num_env_steps_sampled_throughput_per_sec",
            ),
            drops_nan=True,
            step_unit="steps or iterations",
        ),
        Framework(
            "rsl_rl",
            ("Train/mean_reward", "Training/mean_reward"),
            ("Train/mean_episode_length", "Training/mean_episode_length"),
            ("Perf/total_fps", "Performance/steps_per_second"),
            collection=("Perf/collection time", "Perf/collection_time", "Performance/collection_time"),
            learning=("Perf/learning_time", "Performance/learning_time"),
            step_unit="iterations",
        ),
        Framework(
            "rl_games",
            ("rewards/iter", "rewards/step"),
            ("episode_lengths/iter", "episode_lengths/step"),
            ("performance/step_inference_rl_update_fps", "performance/step_fps"),
            collection=("performance/step_inference_time",),
            learning=("performance/rl_update_time",),
            step_unit="iterations",
        ),
        Framework(
            "skrl",
            ("Reward / Total reward (mean)",),
            ("Episode / Total timesteps (mean)",),
            success_rate=(*SUCCESS_TAGS, "Info / Metrics/success_rate", "Info / success_rate"),
            step_unit="trainer steps",
        ),
        Framework(
            "tianshou",
            (*(f"{part}/returns_stat/mean" for part in ("test", "training", "train")), "test/reward", "train/reward"),
            (*(f"{part}/lens_stat/mean" for part in ("test", "training", "train")), "test/length", "train/length"),
            ("training/collect_speed", "train/collect_speed"),
        ),
    )
}
UNKNOWN = Framework("unknown", step_unit="logged steps")


def find_tag(wanted: Iterable[str], tags: Collection[str]) -> str | None:
    """Also as tensorboardX writes it, which turns unusual characters into underscores."""
    return next((tag for name in wanted for tag in (name, re.sub(r"[^-/\w.]", "_", name)) if tag in tags), None)


def detect(tags: Collection[str]) -> Framework:
    def evidence(framework: Framework) -> tuple[bool, ...]:
        kinds = (framework.reward, framework.episode_length, framework.throughput)
        return tuple(find_tag(wanted, tags) is not None for wanted in kinds)

    best = max(FRAMEWORKS.values(), key=evidence)
    return best if any(evidence(best)) else UNKNOWN
