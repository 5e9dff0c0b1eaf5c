"""Pure functions of snapshots: reports, diffs, accounts, chains, proofs and trends."""
