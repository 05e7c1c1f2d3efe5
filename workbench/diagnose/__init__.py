"""Explaining a result: what is wrong with it, and what would mend it."""

from workbench.diagnose.findings import as_imported, diagnose, diagnose_pairs, diagnose_parting

__all__ = ["as_imported", "diagnose", "diagnose_pairs", "diagnose_parting"]
