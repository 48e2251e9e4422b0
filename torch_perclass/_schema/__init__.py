"""What is counted: options, classes, tasks, faults and the layout of the counts."""
