"""The figures of a report. Each function returns a `Chart`."""
