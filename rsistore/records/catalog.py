"""The type of each kind of record."""

from rsistore.records.base import Kind, Record
from rsistore.records.charges import Charge
from rsistore.records.events import Entry
from rsistore.records.imports import ImportedJob
from rsistore.records.plans import Plan
from rsistore.records.proposals import Proposal
from rsistore.records.snapshots import Commit, Tree
from rsistore.records.trials import Decision, Question, Receipt

RECORD_TYPES: dict[Kind, type[Record]] = {
    record_type.kind: record_type
    for record_type in (Tree, Commit, Plan, Question, Receipt, Decision, Entry, Charge, Proposal, ImportedJob)
}
