"""From a user's table to the float64 arrays that the numerical code sees."""
