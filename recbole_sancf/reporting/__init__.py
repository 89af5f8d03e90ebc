"""Statistics, tables, figures and the HTML report."""
