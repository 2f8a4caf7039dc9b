"""`mathforge reformulate`."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mathforge_verl.cli import model_options as options
from mathforge_verl.cli.pipeline_display import asking_with_progress, cost_line, present
from mathforge_verl.errors import MathforgeError

if TYPE_CHECKING:
    from mathforge_verl.pipelines.models import ModelChoice

_ASPECTS = ("background", "term", "subproblem")
_FOR_THE_JUDGE = ("judge_model", "judge_endpoint", "judge_api_key_env", "judge_request_options", "judge_price")


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "reformulate",
        help="add harder rewrites of each question (MQR)",
        description="Rewrite questions to be harder and keep their answers, and write them out with the originals.",
    )
    options.add_files(parser)
    add = parser.add_argument
    add("--aspects", nargs="+", choices=_ASPECTS, default=_ASPECTS, help="(all)")
    add("--from-run", type=Path, metavar="RUN", help="rewrite only what this run's policy has mastered")
    add("--mastered", type=options.at_least(0, float), metavar="SHARE", help="the solve rate that counts (0.9)")
    add("--prompts", type=Path, metavar="DIR", help="a folder of .txt files that replace our prompts")
    add("--instruction", metavar="TEXT", help="an unusual instruction in the prompts, to keep out of the rewriting")
    add("--keep-difficulty", action="store_true", help="give each rewrite its original's difficulty")
    add("--dry-run", action="store_true", help="estimate requests and tokens")

    add = parser.add_argument_group("checks").add_argument
    add("--max-added-words", type=options.at_least(1), default=100, metavar="N", help="(%(default)s)")
    add("--judge-model", metavar="MODEL", help="the judge, at --judge-endpoint or else where --model is (--model)")
    add("--judge-endpoint", metavar="URL", help="another endpoint for the judge, or `local` for your own devices")
    add("--judge-api-key-env", metavar="NAME", help="the variable with that endpoint's key")
    add("--judge-request-options", type=options.json_object, metavar="JSON", help="as --request-options")
    add("--judge-price", type=options.at_least(0, float), nargs=2, metavar=("IN", "OUT"), help="as --price")
    add("--solve", type=options.at_least(1), metavar="N", help="also reject what the judge cannot solve in N attempts")
    add("--no-judge", action="store_true", help="apply only the rules that need no model")
    add("--unchecked", action="store_true", help="as the paper: reject only what is empty or cut off")
    options.add_model_options(parser, temperature="0.7; the judge has 0", top_p=1.0)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from mathforge_verl.pipelines.reformulate import Plan, estimate, reformulate
    from mathforge_verl.runs import RunFolder

    if not arguments.from_run:
        options.refuse_unused(arguments, ("mastered",), "needs --from-run")
    if (arguments.mastered or 0) > 1:
        raise MathforgeError("--mastered is a share from 0 to 1.")
    is_judged = not (arguments.no_judge or arguments.unchecked)
    if not is_judged and not arguments.solve:
        options.refuse_unused(arguments, _FOR_THE_JUDGE, "does not apply without a judge")
    judge = _judge(arguments)
    plan = Plan(
        arguments.inputs,
        arguments.out,
        rewriter=_rewriter(arguments),
        judge=judge if is_judged else None,
        solver=replace(judge, decoding=replace(judge.decoding, temperature=0.6)) if arguments.solve else None,
        solve_attempts=arguments.solve or 0,
        aspects=arguments.aspects,
        prompts=arguments.prompts,
        instruction=arguments.instruction,
        max_added_words=arguments.max_added_words,
        check_rules=not arguments.unchecked,
        keep_difficulty=arguments.keep_difficulty,
        run=RunFolder(arguments.from_run) if arguments.from_run else None,
        mastered=Plan.mastered if arguments.mastered is None else arguments.mastered,
        limit=arguments.limit,
        overwrite=arguments.overwrite,
    )
    if arguments.dry_run:
        present(arguments, estimate(plan), _estimate_lines)
        return
    with asking_with_progress(arguments) as asking:
        summary = reformulate(replace(plan, asking=asking))
    present(arguments, summary, _lines)


def _rewriter(arguments: argparse.Namespace) -> "ModelChoice":
    flags = vars(arguments)
    if arguments.endpoint and arguments.judge_endpoint == "local":
        flags = flags | dict.fromkeys(options.FOR_LOCAL_MODELS)  # They are the judge's.
    return options.model_choice(argparse.Namespace(**flags), temperature=0.7, solves=False)


def _judge(arguments: argparse.Namespace) -> "ModelChoice":
    """What belongs to one model or one server, above all its key, does not pass to another."""
    flags = vars(arguments) | {"temperature": None, "top_p": 1.0}
    if arguments.judge_model:
        flags |= {"model": arguments.judge_model, "step": None, "price": None, "stop": []}
        flags |= dict.fromkeys(("thinking", "request_options"))
    if arguments.judge_endpoint:
        flags |= dict.fromkeys(("endpoint", "step", "price", *options.FOR_ENDPOINTS))
        if arguments.judge_endpoint != "local":
            flags |= dict.fromkeys(options.FOR_LOCAL_MODELS) | {"endpoint": arguments.judge_endpoint, "stop": []}
    for name in ("api_key_env", "request_options", "price"):
        flags[name] = flags[f"judge_{name}"] or flags[name]
    return options.model_choice(argparse.Namespace(**flags), temperature=0.0, solves=False)


def _lines(summary: dict[str, Any]) -> Iterator[str]:
    yield from (f"The {role}, {cost_line(record)}" for role, record in summary["models"].items())
    for name, tally in {**summary["aspects"], "all": summary}.items():
        rate = "" if tally["acceptance_rate"] is None else f" ({tally['acceptance_rate']:.0%})"
        reasons = "".join(f", {count:,} {reason}" for reason, count in tally["rejected"].items())
        yield f"{name:<11}{tally['accepted']:,} of {tally['rewrites']:,} accepted{rate}{reasons}"
    ((path, rows),) = summary["written"].items()
    yield f"Wrote {rows:,} rows to {path}, of which {summary['accepted']:,} are new. Rejects: {summary['rejects']}"


def _estimate_lines(result: dict[str, Any]) -> Iterator[str]:
    yield f"An estimate for {result['questions']:,} questions, if every rewrite passes. Nothing was asked or written."
    for role, cost in result["estimate"].items():
        price = "" if cost["price"] is None else f"; price {cost['price']:,.2f}, at most {cost['most_price']:,.2f}"
        yield (
            f"The {role}: {cost['requests']:,} requests, about {cost['prompt_tokens']:,} tokens in and "
            f"{cost['reply_tokens']:,} out, at most {cost['most_reply_tokens']:,} out{price}."
        )
    yield "A reasoning model's thinking comes on top, up to the most. --limit measures it on a few questions."
