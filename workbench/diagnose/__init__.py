"""Explaining a result: what is wrong with it, and what would mend it."""

from workbench.diagnose.examination import TIME_LIMIT, as_imported, diagnose_pairs, diagnose_stages
from workbench.diagnose.findings import diagnose_device, diagnose_parting

__all__ = [
    "TIME_LIMIT",
    "as_imported",
    "diagnose_device",
    "diagnose_pairs",
    "diagnose_parting",
    "diagnose_stages",
]
