"""The readable model: exact rules, an equation for each, and the curves and tables that all segments share."""
