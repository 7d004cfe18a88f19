"""The parts that dataset formats are built from: base classes, folder listings, `data.yaml` and value parsers."""
