"""`Table`, which is behind every report and every export. All escaping happens in `formats`."""
