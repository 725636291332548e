"""The orders must end as the task's target has them."""

import json
import os
import sys
from pathlib import Path

wanted = json.load(sys.stdin)["target"]
orders = json.loads(Path(os.environ["RSIS_STATE"], "orders.json").read_text("utf-8"))
wrong = [
    f"the {field} of {number} is {orders[number][field]!r}, and should be {value!r}"
    for number, order in wanted.items()
    for field, value in order.items()
    if orders[number][field].casefold() != value.casefold()
]
print(json.dumps({"reward": not wrong, "feedback": "; ".join(wrong)}))
