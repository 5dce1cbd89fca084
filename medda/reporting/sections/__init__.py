"""The report's sections. Each is a function of the results that yields its blocks."""
