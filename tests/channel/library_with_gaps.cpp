// It is linked for pages of 2 MiB, so there is a gap between its code and its data.

int variable_beyond_the_gap = 1;
