"""`medda serve` against a real Orthanc: its speed, and what it survives."""
