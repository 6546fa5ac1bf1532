"""Write a table of simulated flats and their rents to the CSV file named on the command line."""

import sys

from clusterwise.datasets import make_rents

make_rents().to_csv(sys.argv[1], index=False)
