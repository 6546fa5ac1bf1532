"""A fitted model on new rows: each piece is scored and summed, and the sums are judged against the fit."""
