"""The model's terms and parameters, and the rows as the likelihood reads them."""
