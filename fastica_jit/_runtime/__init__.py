"""What a job takes from the machine: threads, memory, and a place for its progress bar."""
