import json
import subprocess
import sys
from pathlib import Path

PLUGIN = Path(__file__).parents[2] / "examples" / "plugin" / "my_parts.py"


def test_a_users_estimator_and_curriculum_run_in_the_simulator():
    command = [Path(sys.executable).with_name("mathforge"), "simulate", "--json", "--seeds", "2", "--steps", "3"]
    command += ["--methods", "sign", "--curriculum", "easiest_first"]
    assert "Unknown" in subprocess.run(command, capture_output=True, text=True).stderr
    result = json.loads(subprocess.check_output([*command, "--plugins", PLUGIN]))
    assert list(result["methods"]) == ["sign"]
