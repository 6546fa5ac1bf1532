"""Finding the partition with the least criterion: heuristics and proofs."""
