"""`mathforge simulate`."""

import argparse
from pathlib import Path
from typing import Any

from mathforge_verl.cli.pool_options import add_pool_options, load_pool, present

_METHODS = ("grpo", "dr_grpo", "dapo", "dgpo", "maxrl")

# Each is a field of the simulator's Settings, which holds its default.
_SETTINGS = {
    "steps": (int, "training steps (default: 100)"),
    "batch": (int, "questions a step (default: 1024, or an eighth of a small pool)"),
    "learning_rate": (float, "the rate on a question's logit (default: 1)"),
    "carry_over": (float, "the share of each update that is spread over the whole pool, 0 to 1 (default: 0.3)"),
    "curriculum": (str, "uniform (default), adarft, linear, filtered or online"),
}


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "simulate",
        help="compare methods in a simulation, with no language model",
        description="A simulation: each question is a Bernoulli policy, trained by the real estimators and curricula.",
    )
    parser.add_argument("file", nargs="?", metavar="FILE", help="a pool, as for diagnose (default: a made-up one)")
    parser.add_argument("--methods", nargs="+", default=_METHODS, metavar="NAME", help=f"default: {' '.join(_METHODS)}")
    parser.add_argument("--seeds", type=int, default=20, metavar="N", help="runs of each method (default: 20)")
    parser.add_argument("--first-seed", type=int, default=0, metavar="SEED", help="default: 0")
    parser.add_argument(
        "--most-questions", type=int, default=20_000, metavar="N", help="thin a larger pool to this (default: 20000)"
    )
    for name, (kind, text) in _SETTINGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, help=text)
    parser.add_argument("--hide-difficulties", action="store_true", help="tell the curriculum no solve rates")
    parser.add_argument("--raw-steps", action="store_true", help="do not scale each step's size to GRPO's")
    parser.add_argument("--save", type=Path, metavar="DIR", help="also write each run there, for `mathforge report`")
    add_pool_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from mathforge_verl.cli.theory_display import counting_runs, show_comparison
    from mathforge_verl.theory.comparison import compare
    from mathforge_verl.theory.simulator import Settings

    pool = load_pool(arguments).at_most(arguments.most_questions)
    chosen: dict[str, Any] = {"batch": min(Settings.batch, max(1, len(pool.solve_rates) // 8))}
    chosen |= {name: value for name in _SETTINGS if (value := getattr(arguments, name)) is not None}
    settings = Settings(
        group_size=arguments.group_size,
        give_difficulties=not arguments.hide_difficulties,
        match_steps=not arguments.raw_steps,
        **chosen,
    )
    names = list(dict.fromkeys(name for listed in arguments.methods for name in listed.split(",")))
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    with counting_runs(len(names) * len(seeds)) as on_run:
        comparison = compare(pool, names, settings, seeds, on_run, arguments.save)
    present(arguments, comparison, show_comparison)
