"""vLLM needs a GPU even to import, so our calls are compared with its source.

That is the installed package's, or else the one that VLLM_SOURCE names: an unpacked wheel's `vllm` folder.
"""

import ast
import os
from importlib.util import find_spec
from pathlib import Path

import pytest

import mathforge_verl.generation

OURS = ast.parse(Path(mathforge_verl.generation.__file__).with_name("vllm_engine.py").read_text())
INSTALLED = find_spec("vllm")
SOURCE = os.environ.get("VLLM_SOURCE") or (INSTALLED and Path(INSTALLED.origin).parent)

pytestmark = pytest.mark.skipif(not SOURCE, reason="needs vLLM, or its source in VLLM_SOURCE")


def definition(file, *names):
    node = ast.parse(Path(SOURCE, file).read_text())
    for name in names:
        node = next(child for child in node.body if getattr(child, "name", None) == name)
    return node


def fields(file, name):
    return {node.target.id for node in definition(file, name).body if isinstance(node, ast.AnnAssign)}


def parameters(method):
    arguments = definition("entrypoints/llm.py", "LLM", method).args
    return [argument.arg for argument in (*arguments.args[1:], *arguments.kwonlyargs)]


def our_keywords(called):
    (call,) = (node for node in ast.walk(OURS) if isinstance(node, ast.Call) and ast.unparse(node.func) == called)
    return {keyword.arg for keyword in call.keywords}


def attributes_of(variable):
    nodes = (node for node in ast.walk(OURS) if isinstance(node, ast.Attribute))
    return {node.attr for node in nodes if ast.unparse(node.value) == variable}


def test_what_we_import_is_exported():
    (imported,) = (node for node in OURS.body if isinstance(node, ast.ImportFrom) and node.module == "vllm")
    assignments = (node for node in definition("__init__.py").body if isinstance(node, ast.Assign))
    (exported,) = (ast.literal_eval(node.value) for node in assignments if ast.unparse(node.targets[0]) == "__all__")
    assert {alias.name for alias in imported.names} <= set(exported)


def test_our_arguments_exist():
    assert our_keywords("LLM") <= {*parameters("__init__"), *fields("engine/arg_utils.py", "EngineArgs")}
    assert our_keywords("self._llm.generate") <= set(parameters("generate"))
    assert parameters("generate")[:2] == ["prompts", "sampling_params"]
    assert our_keywords("SamplingParams") <= fields("sampling_params.py", "SamplingParams")
    assert our_keywords("TokensPrompt") <= fields("inputs/llm.py", "TokensPrompt")


def test_what_we_read_of_a_result_exists():
    assert set() < attributes_of("completion") <= fields("outputs.py", "CompletionOutput")
    result = definition("outputs.py", "RequestOutput", "__init__")
    assert set() < attributes_of("result") <= {argument.arg for argument in result.args.args}


def test_stop_tokens_end_a_response_even_with_ignore_eos():
    rule = ast.unparse(definition("v1/core/sched/utils.py", "check_stop"))
    assert "sampling_params.stop_token_ids" in rule and "ignore_eos" not in rule
