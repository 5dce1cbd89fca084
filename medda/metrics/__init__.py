"""Clinical statistics on arrays, with intervals that treat the patient as the unit."""
