"""What several folders of tests share. The benchmarks may use it too."""
