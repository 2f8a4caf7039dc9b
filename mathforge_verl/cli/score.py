"""`mathforge score`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mathforge_verl.cli import model_options as options
from mathforge_verl.cli.pipeline_display import asking_with_progress, cost_line, present, verdict_lines

if TYPE_CHECKING:
    from mathforge_verl.pipelines.score import Method

_FOR_ROLLOUTS = ("rollouts", "fixed", "last_number", "system", "instruction")


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "score",
        help="give each question a difficulty",
        description="Write extra_info.difficulty: by default 100 · (1 − solve rate) from rollouts of --model.",
    )
    options.add_files(parser)
    add = parser.add_argument_group("in place of rollouts").add_mutually_exclusive_group().add_argument
    add("--judge", action="store_true", help="have --model rate each question from 1 to 5")
    add("--from-column", metavar="KEY", help="take labels or solve rates from the file; `a.b` looks inside `a`")
    add("--from-run", type=Path, metavar="RUN", help="take the policy's last results in a training run")
    add = parser.add_argument
    add("--rollouts", type=options.at_least(1), metavar="N", help="be as exact as this many are at p = 0.5 (128)")
    add("--fixed", action="store_true", help="draw that many for every question, as the AdaRFT paper does")
    add("--cut-off-is-wrong", action="store_true", help="count cut-off rollouts as wrong, however many they are")
    add("--judge-prompt", type=Path, metavar="FILE", help="a prompt with {question} that asks for `Rating: N`")
    add("--kind", choices=("label", "difficulty", "solve-rate", "solve-percent"), help="of the column (by its name)")
    add("--order", nargs="+", metavar="LABEL", help="the column's labels, from easy to hard")
    add("--drop-unscored", action="store_true", help="leave out the questions that get no difficulty")
    options.add_model_options(parser, temperature="1; 0 for a judge", top_p=1.0)
    options.add_solving_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from mathforge_verl.pipelines.score import score

    method = _method(arguments)
    with asking_with_progress(arguments) as asking:
        flags = {name: getattr(arguments, name) for name in ("limit", "drop_unscored", "overwrite")}
        summary = score(arguments.inputs, arguments.out, method, asking, **flags)
    present(arguments, summary, _lines)


def _method(arguments: argparse.Namespace) -> "Method":
    from mathforge_verl.pipelines.score import ByJudge, ByRollouts, FromColumn, FromRun
    from mathforge_verl.pipelines.stopping import StoppingRule
    from mathforge_verl.runs import RunFolder

    if not arguments.judge:
        options.refuse_unused(arguments, ("judge_prompt",), "needs --judge")
    if not arguments.from_column:
        options.refuse_unused(arguments, ("kind", "order"), "needs --from-column")
    if arguments.from_column or arguments.from_run:
        options.refuse_unused(arguments, ("model", "endpoint", *_FOR_ROLLOUTS), "does not apply to a column or a run")
        if arguments.from_run:
            return FromRun(RunFolder(arguments.from_run), arguments.cut_off_is_wrong)
        return FromColumn(arguments.from_column, arguments.kind, arguments.order or ())
    if arguments.judge:
        options.refuse_unused(arguments, (*_FOR_ROLLOUTS, "cut_off_is_wrong"), "does not apply to a judge")
        return ByJudge(options.model_choice(arguments, temperature=0.0), arguments.judge_prompt)
    rule = StoppingRule(arguments.rollouts or StoppingRule.most, arguments.fixed)
    choice = options.model_choice(arguments, temperature=1.0)
    return ByRollouts(choice, rule, arguments.last_number, arguments.cut_off_is_wrong)


def _lines(summary: dict[str, Any]) -> Iterator[str]:
    if "cost" in summary:
        yield cost_line(summary)
    if "rollouts" in summary:
        share = summary["rollouts"] / summary["rollouts_if_fixed"]
        yield f"That is {summary['rollouts'] / summary['questions']:.1f} rollouts a question, {share:.0%} of --fixed."
        yield from verdict_lines(summary["verdicts"], summary["last_number"], summary["cut_off_share"])
    if summary.get("cut_off_share") is not None:
        yield f"{summary['cut_off_share']:.1%} of the responses were cut off."
    yield "Difficulty: {min:.3g} to {max:.3g}, median {median:.3g}, mean {mean:.3g}.".format(**summary["difficulty"])
    for name, found in summary["correlations"].items():
        yield f"Rank correlation with {name}: {found['spearman']:.2f} over {found['questions']:,} questions."
    ((path, rows),) = summary["written"].items()
    if summary["unscored"]:
        fate = "are kept; --drop-unscored leaves them out" if rows == summary["questions"] else "are left out"
        yield f"{summary['unscored']:,} of {summary['questions']:,} questions have no difficulty, and {fate}."
    yield f"Wrote {rows:,} rows to {path}."
