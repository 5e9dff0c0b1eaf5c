"""Pure functions of snapshots: reports, diffs, causes, chains, proofs and trends."""
