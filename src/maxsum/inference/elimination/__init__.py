"""Dynamic programming: Viterbi on forests, and bucket elimination at low treewidth."""
