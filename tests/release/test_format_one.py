"""The frozen description of format 1 says what the first release's own types say."""

import json

from support.release import python

# Field names, types, enumerated values and ranges. Defaults and the patterns of ids are left out.
OUTLINE = """
import json
from msgspec import inspect

def outline(found):
    match found:
        case inspect.Metadata():
            return outline(found.type)
        case inspect.StructType():
            tag = {"type": "StrType"} if found.tag else {}
            return {field.name: outline(field.type) for field in found.fields} | tag
        case inspect.UnionType():
            return sorted(map(outline, found.types), key=lambda member: json.dumps(member, sort_keys=True))
        case inspect.DictType():
            return ["dict", outline(found.value_type)]
        case inspect.CollectionType():
            return ["list", outline(found.item_type)]
        case inspect.LiteralType():
            return sorted(found.values)
        case inspect.IntType():
            return ["int", found.ge, found.gt, found.le]
    return type(found).__name__

print(json.dumps({name: outline(inspect.type_info(its)) for name, its in types.items()}))
"""
RELEASED = """
from typing import Literal, get_args
from rsistore.gates.policies import POLICIES
from rsistore.gates.registry import _gates
from rsistore.records.catalog import RECORD_TYPES
from rsistore.records.events import AnyEvent
from rsistore.records.plans import Task

types = {kind.label: its for kind, its in RECORD_TYPES.items() if kind.label != "entry"} | {"task": Task}
types |= {event.__struct_config__.tag: event for event in get_args(AnyEvent)}
types |= {f"gate {name} {version}": gate for (name, version), gate in _gates().items()}
types["protocols"] = Literal["default", *POLICIES]
"""
FROZEN = """
from rsistore.records import format_one

types = {name: shape() for name, shape in format_one.SHAPES.items()}
types |= {f"gate {name} 1": gate for name, gate in format_one.gates().items()}
"""


def test_the_description_has_the_releases_fields_values_and_ranges(released, project):
    expected = json.loads(python(released(project), RELEASED + OUTLINE))
    # The release decodes any protocol and gate, and fails only when it comes to use them.
    expected["plan"]["protocol"] = expected.pop("protocols")
    expected["plan"]["stages"][1]["gate"]["version"] = [1]
    assert json.loads(python(project, FROZEN + OUTLINE)) == expected
