"""One exchange, laid out for a person."""
