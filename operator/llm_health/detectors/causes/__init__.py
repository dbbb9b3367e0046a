"""What lies behind a finding, and what to do next."""
