"""The papers' benchmarks by name, and how many responses a question gets in each paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mathforge_verl.data.columns import Columns, plain
from mathforge_verl.data.files import FORMATS, format_of
from mathforge_verl.data.problems import Problems
from mathforge_verl.data.reader import read_problems
from mathforge_verl.data.sources import find_sources
from mathforge_verl.errors import MathforgeError

SAMPLES = 4


@dataclass(frozen=True)
class Known:
    data_set: str
    questions: int
    other_names: tuple[str, ...] = ()
    is_contest: bool = False  # so few questions that the papers draw more samples


BENCHMARKS = {
    "aime24": Known("HuggingFaceH4/aime_2024:train", 30, ("aime2024",), is_contest=True),
    "aime25": Known("yentinglin/aime_2025:train", 30, ("aime2025",), is_contest=True),
    "amc23": Known("knoveleng/AMC-23:train", 40, ("amc2023",), is_contest=True),
    "math500": Known("HuggingFaceH4/MATH-500:test", 500),
    "minerva": Known("knoveleng/Minerva-Math:train", 272, ("minervamath",)),
    "olympiadbench": Known("knoveleng/OlympiadBench:train", 675, ("olympiad",)),
    "gsm8k": Known("openai/gsm8k:main:test", 1319),
}

# The benchmarks, and the samples for a contest's question.
SUITES = {
    "dgpo": (("aime24", "aime25", "amc23", "math500", "minerva", "olympiadbench"), 32),
    "adarft": (("aime24", "amc23", "math500", "minerva", "olympiadbench", "gsm8k"), 8),
}


@dataclass(frozen=True)
class Benchmark:
    name: str
    source: str  # as the reader takes it
    problems: Problems
    samples: int
    is_papers: bool  # then it gets the papers' instruction


def known_name(name: str) -> str | None:
    """`MATH-500` is `math500`."""
    return next((key for key, known in BENCHMARKS.items() if plain(name) in (key, *known.other_names)), None)


def load_benchmarks(names: Sequence[str], data_dir: Path | None = None) -> list[Benchmark]:
    """Each name is a suite, a benchmark, or anything that the reader takes. `data_dir` stands in for the hub."""
    loaded: dict[str, Benchmark] = {}
    for name in names:
        members, contest_samples = SUITES.get(plain(name), ((name,), SUITES["dgpo"][1]))
        for member in members:
            benchmark = _load(member, data_dir, contest_samples)
            earlier = loaded.setdefault(benchmark.name, benchmark)
            if (earlier.source, earlier.samples) != (benchmark.source, benchmark.samples):
                raise MathforgeError(
                    f"{benchmark.name} is asked for twice: {earlier.source} with {earlier.samples} samples, and "
                    f"{benchmark.source} with {benchmark.samples}. Evaluate them apart."
                )
    return list(loaded.values())


def _load(name: str, data_dir: Path | None, contest_samples: int) -> Benchmark:
    if key := known_name(name):
        source = _local_copy(key, data_dir) if data_dir else BENCHMARKS[key].data_set
        problems = _read_known(key, source, from_hub=not data_dir)
    else:
        try:
            sources = find_sources(name)
        except MathforgeError as error:
            raise MathforgeError(f"{error} The known names are {', '.join([*SUITES, *BENCHMARKS])}.") from None
        source, problems = name, read_problems([name])
        key = known_name(sources[0].data_source) if len(sources) == 1 else None
        if not key or len(problems) != BENCHMARKS[key].questions:
            return Benchmark(name, source, problems, SAMPLES, is_papers=False)
    return Benchmark(key, source, problems, contest_samples if BENCHMARKS[key].is_contest else SAMPLES, is_papers=True)


def _read_known(key: str, source: str, from_hub: bool) -> Problems:
    # A copy may have further answer columns, in other spellings.
    columns = Columns(gold="final_answer") if from_hub and key == "olympiadbench" else None
    try:
        problems = read_problems([source], columns=columns)
    except MathforgeError as error:
        raise MathforgeError(f"{error}{' To use copies on disk, give --data-dir.' if from_hub else ''}") from error
    if len(problems) != BENCHMARKS[key].questions:
        raise MathforgeError(
            f"{key} has {BENCHMARKS[key].questions:,} questions, but {source} has {len(problems):,} usable ones. "
            "To evaluate it anyway, give its path in place of the name."
        )
    return problems


def _local_copy(key: str, data_dir: Path) -> str:
    copies = [
        str(file)
        for file in sorted(data_dir.glob("*"))
        if format_of(file.name) in FORMATS and known_name(Path(file.name.removesuffix(".gz")).stem) == key
    ]
    if len(copies) != 1:
        raise MathforgeError(f"{data_dir} must hold one file such as {key}.jsonl, but holds {copies or 'none'}.")
    return copies[0]
