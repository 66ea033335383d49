"""One function for each operation, with its defaults and checks. None prints or names a flag."""
