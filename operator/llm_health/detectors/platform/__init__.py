"""The parts that many targets share."""
