"""Where one view lies in another."""
