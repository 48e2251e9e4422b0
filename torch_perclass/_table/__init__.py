"""`Table`, which is behind every report and every export."""
