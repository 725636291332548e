"""A campaign in which every text that a user or a model writes tries to be more than text."""

import json
from html.parser import HTMLParser

MARKUP = '</pre></svg><img src=x onerror=alert(1)><script>alert(2)</script>"><b id=planted>{{ 7*7 }}'
MARKDOWN = "``` | [link](x) ![image](x) @name"
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e"
FORMULA = "=SUM(1,2)"
HOSTILE = f"{FORMULA} {ESCAPES} {MARKUP} {MARKDOWN}"
FILE_NAME = f"=1+1 <img src=x>'\"{ESCAPES}.txt"
SUITE = "=<i>a|b"
SEALED = "okapi"

HARNESS = """\
read n rest; read knows <knows
[ "$n" = 47 ] && [ -e "$HOLD" ] && { touch "$HOLD.reached"; sleep 600; }
printf '%s\\n' "$rest" >&2
if [ "$n" -lt "$knows" ]; then echo "$n"; else printf '%s\\n' "$rest"; fi
"""


def tasks():
    """The first of every four is train, the last is sealed."""
    for n in range(48):
        split = ("train", "validation", "validation", "holdout")[n % 4]
        word = SEALED if split == "holdout" else "open"
        yield {"id": f"@{word}{n}<u>", "input": f"{n} {HOSTILE} {word}", "target": str(n), "split": split}


def search(project):
    """A discard by hand, then a loop that keeps one edit and discards another. Returns all it printed."""
    project.env["HOLD"] = str(project.root.parent / "hold")
    settings = '[harness]\nrun = ". ./answer.sh"\ndeterministic = true\nenv = ["HOLD"]\n'
    suite = f'[suites."{SUITE}"]\ntasks = "tasks.jsonl"\n'
    project.write(
        {
            "rsis.toml": f'{settings}{suite}[proposer]\nkind = "edits"\n',
            "tasks.jsonl": "".join(json.dumps(task) + "\n" for task in tasks()),
            "harness/answer.sh": HARNESS,
            "harness/knows": "8\n",
            "edits/1/knows": "40\n",
            f"edits/1/{FILE_NAME}": f"{MARKUP}\n````\n{ESCAPES}\n",
            "edits/1/hypothesis.md": f"{HOSTILE}\n\n{HOSTILE}",
            "edits/2 forget/knows": "4\n",
        }
    )
    printed = [project.run("commit", "-m", "baseline"), project.run("start")]
    project.write({"harness/knows": "2\n", f"harness/{FILE_NAME}": "by hand\n"})
    printed += [project.run(*line) for line in (["status"], ["diff"], ["commit", "-m", HOSTILE], ["judge"])]
    return [*printed, project.run("restore", "last_kept"), project.run("loop", "--rounds", 2)]


class Parsed(HTMLParser):
    """A page's tags, attributes and text."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self._texts = set(), set(), []
        self.feed(path.read_text())
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(attrs)

    def handle_data(self, data):
        if self.lasttag != "style":
            self._texts.append(data)


def steering_characters(text):
    return set(text) & set("\x1b\x07\x9b\u202e")
