import re
import textwrap
from pathlib import Path

import pytest
from conftest import Node

EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text(), re.DOTALL)
AROUND = """
import asyncio, os, ramify
async def main():
    async with ramify.connect(os.environ["RAMIFY_TOKEN"]) as c:
{}
asyncio.run(asyncio.wait_for(main(), 30))
"""


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_prints_what_its_comments_say(
    example: str, node: Node, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    monkeypatch.setenv("RAMIFY_TOKEN", node.token)
    exec(example if "import ramify" in example else AROUND.format(textwrap.indent(example, " " * 8)), {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*  # (.*)", example)
