"""The plots. They need matplotlib, so each is imported only when it is drawn."""
