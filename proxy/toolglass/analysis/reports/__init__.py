"""A report: its groups, rates and findings, and their wording."""
