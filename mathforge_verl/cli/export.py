"""`mathforge export`."""

import argparse
import json
from dataclasses import asdict


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "export",
        help="write a run's model as a Hugging Face folder",
        description="Write a run's checkpoint as a Hugging Face folder, with LoRA merged and its prompt format.",
    )
    parser.add_argument("run_folder", metavar="RUN")
    parser.add_argument("out", metavar="OUT", help="a new folder")
    parser.add_argument("--step", type=int, help="default: the last checkpoint")
    parser.add_argument("--dtype", choices=("float32", "bfloat16", "float16"), help="default: as it was saved")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from mathforge_verl.export import export_run

    exported = export_run(arguments.run_folder, arguments.out, arguments.step, arguments.dtype)
    merged = ", with its LoRA adapter merged" if exported.merged_lora else ""
    text = f"Wrote step {exported.step} to {arguments.out} in {exported.dtype}{merged}."
    print(json.dumps(asdict(exported)) if arguments.json else text)
