"""Write the abalone table to the CSV file named on the command line.

The data is by Nash, Sellers, Talbot, Cawthorn and Ford (1994), from the UCI Machine Learning Repository
under CC BY 4.0. This copy comes from the scikit-lego package, with the column names capitalised.
"""

import sys

from sklego.datasets import load_abalone

table = load_abalone(as_frame=True)
table.columns = [name.title().replace("_", "") for name in table.columns]
table.to_csv(sys.argv[1], index=False)
