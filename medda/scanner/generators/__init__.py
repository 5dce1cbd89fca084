"""The generators, by modality. `medda.scanner.CORRUPTIONS` gives them their names."""
