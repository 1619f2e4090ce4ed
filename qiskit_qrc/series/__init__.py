"""Input handling: validation of tables, time indexes, missing-value codes, and scaling."""
