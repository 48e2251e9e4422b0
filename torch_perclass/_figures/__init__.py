"""What all plots share. It is imported only when one is drawn, since it needs matplotlib."""
